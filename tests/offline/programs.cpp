// What tools/judge asks of the selector: the programs that a named GPU would get, and a run of their twins.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "backends/ocl/devices.hpp"
#include "backends/ocl/ocl_backend.hpp"
#include "backends/ocl/probe_cases.hpp"
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "kernel_selector/templates.hpp"
#include "ops/case.hpp"
#include "tests/offline/hot_ops.hpp"

namespace keel::test {
namespace {

struct Options {
    std::string gpu;
    std::vector<std::string> names;
    std::vector<std::string> forced;
    std::vector<std::string> lacking;  ///< routes
    std::optional<os::Path> kernel_directory = os::environment("KEEL_KERNEL_DIR");

    DeviceFacts facts() const {
        NamedGpu chosen = named_gpu(gpu);
        std::erase_if(chosen.routes, [&](Route route) { return std::ranges::count(lacking, to_string(route)) != 0; });
        return chosen.facts();
    }
};

HotOp hot_op(const std::string& name) {
    const std::vector<HotOp> ops = hot_ops();
    const auto found = std::ranges::find(ops, name, &HotOp::name);
    if (found == ops.end()) refuse("there is no hot op '{}'", name);
    return *found;
}

Selection select_kernel(const KernelDesc& op, const Options& options) {
    Selection selection = select(op, options.facts(), {.forced = options.forced});
    if (selection.variant == nullptr) fail("{} has no kernel for a hot {}", options.gpu, to_string(op.kind()));
    return selection;
}

Json to_json(const std::string& name, const std::string& variant, const KernelPlan& plan, const Options& options) {
    Json launches = Json::array();
    for (const Launch& launch : plan.launches) {
        launches.push_back({{"kernel", launch.kernel},
                            {"source", Templates(options.kernel_directory).source(launch.kernel, launch.jit)},
                            {"groups", launch.group_count()},
                            {"group_size", launch.items_per_group()},
                            {"operations", launch.operations}});
    }
    return {{"name", name}, {"variant", variant}, {"launches", launches}};
}

Json to_json(const std::string& name, const Selection& selection, const Options& options) {
    return to_json(name, selection.variant->name, selection.plan, options);
}

Json hot_steps(const Options& options) {
    Json steps = Json::array();
    for (const std::string& name : options.names)
        steps.push_back(to_json(name, select_kernel(hot_op(name).describe(false), options), options));
    return steps;
}

/// One step for each variant that some case of `keel check` gets, and one with the probes of the GPU's routes.
Json every_variant(const Options& options) {
    Json steps = Json::array();
    const DeviceFacts facts = options.facts();
    std::set<const Variant*> seen = {nullptr};
    for (const OpKind kind : all_op_kinds()) {
        for (const check::Case& tested : check::cases_for(kind)) {
            const Selection selection = select(tested.op, facts);
            if (seen.insert(selection.variant).second) steps.push_back(to_json(tested.name, selection, options));
        }
    }
    KernelPlan probes;
    for (const Route route :
         {facts.dot, facts.sub_groups, facts.block_reads, facts.half, facts.matrix, facts.async_copy, facts.images}) {
        if (route == Route::none) continue;
        for (const ocl::ProbeCase& probe : ocl::probe_cases(route)) probes.launches.push_back(probe.launch);
    }
    steps.push_back(to_json("probes", "probes of " + options.gpu, probes, options));
    return steps;
}

/// No hot op has elements of more than four bytes.
std::size_t bytes_to_hold(const TensorView& view) {
    std::int64_t last = view.offset;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) last += (view.sizes[axis] - 1) * view.strides[axis];
    return static_cast<std::size_t>(last + 1) * sizeof(float);
}

/// Runs the shortened op on zeros, on the first OpenCL device, with the variant of the whole op.
Json run_twin(const Options& options) {
    const HotOp hot = hot_op(options.names.at(0));
    const std::string variant = select_kernel(hot.describe(false), options).variant->name;
    const KernelDesc op = hot.describe(true);
    if (ocl::find_devices().empty()) fail("there is no OpenCL device");
    const DeviceFacts facts =
        twin_facts(options.facts(), derive_facts(ocl::find_devices()[0], [](Route) { return false; }));
    const auto backend =
        ocl::create_backend(ocl::open_device(0), {.kernel_directory = options.kernel_directory, .facts = facts});
    const auto task = backend->prepare(op, {variant});
    if (task->choice.kernel != variant) fail("{} does not run the shortened {}", variant, hot.name);

    const auto queue = backend->create_queue(false);
    std::vector<std::unique_ptr<Buffer>> buffers;
    const auto zeros = [&](std::size_t bytes) {
        Buffer* buffer = buffers.emplace_back(backend->allocate(bytes)).get();
        queue->fill(*buffer, 0, std::byte{0}, bytes);
        return buffer;
    };
    Bindings bindings{.output = zeros(bytes_to_hold(op.output))};
    for (const TensorView& input : op.inputs) bindings.inputs.push_back(zeros(bytes_to_hold(input)));
    // Each index of an expert is 0.
    if (op.has_weights()) bindings.weights = zeros(op.weights.bytes());
    task->run(*queue, bindings);
    queue->finish();
    return to_json(hot.name, select(op, facts, {.forced = {variant}}), options);
}

int run(int argc, char** argv) {
    CLI::App app("The programs that a named GPU would get, as JSON.");
    Options options;
    options.forced = split(os::environment("KEEL_VARIANT").value_or(""), ',');
    app.require_subcommand(1);
    app.add_subcommand("names", "List the GPUs and the hot ops")->callback([] {
        Json names;
        for (const NamedGpu& gpu : named_gpus()) names["gpus"].push_back(gpu.name);
        for (const HotOp& op : hot_ops()) names["ops"].push_back(op.name);
        print_json(names);
    });
    const auto command = [&](const char* name, const char* description, Json (*body)(const Options&)) {
        CLI::App* added = app.add_subcommand(name, description);
        added->add_option("gpu", options.gpu)->required();
        added->add_option("ops", options.names);
        added->add_option("--without", options.lacking, "Routes whose probes would fail");
        added->callback([&options, body] {
            for (const std::string& variant : options.forced) {
                if (find_variant(variant) == nullptr) refuse("KEEL_VARIANT: there is no variant '{}'", variant);
            }
            print_json(body(options));
        });
    };
    command("hot", "The steps of these hot ops", hot_steps);
    command("variants", "A step for each variant", every_variant);
    command("run", "Run the twin of one hot op", run_twin);
    CLI11_PARSE(app, argc, argv);
    return exit_success;
}

}  // namespace
}  // namespace keel::test

int main(int argc, char** argv) {
    return keel::run_main([&] { return keel::test::run(argc, argv); });
}
