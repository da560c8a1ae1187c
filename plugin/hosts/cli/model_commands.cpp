// run, explain and bench.
#include <algorithm>

#include "base/errors.hpp"
#include "base/os_staging.hpp"
#include "base/stopwatch.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "base/view.hpp"
#include "hosts/cli/inputs.hpp"
#include "hosts/cli/npy.hpp"
#include "runtime/step_json.hpp"

namespace keel::cli {
namespace {

constexpr double bench_milliseconds = 1000;
constexpr std::size_t least_runs = 5;
constexpr std::size_t profiled_runs = 5;

struct Loaded {
    CompiledModel model;
    InferRequest request;
};

/// Compiles the model and builds the programs for its inputs.
Loaded load(Core& core, const Options& options, bool make_up_inputs, Properties more = {}) {
    if (!options.as_gpu.empty()) more["KEEL_AS_GPU"] = options.as_gpu;
    ProgressLine progress;
    if (parse_boolean(core.get_property("cpu", "KEEL_PROGRESS")) == true)
        progress.show("Reading the model and packing its weights");
    const CompiledModel model = core.compile_model(options.model, options.device, more);
    InferRequest request = model.create_infer_request();
    set_inputs(request, model, options, make_up_inputs);
    progress.show("");
    request.explain();
    return {model, request};
}

/// The source of a node's steps has a heading line before each program.
std::vector<std::string> programs_in(const std::string& source) {
    std::vector<std::string> programs;
    for (std::size_t start = 0; start < source.size();) {
        const std::size_t end = std::min(source.find("\n// ==== Program ", start), source.size() - 1) + 1;
        programs.push_back(source.substr(start, end - start));
        start = end;
    }
    return programs;
}

std::vector<std::string> to_row(const std::string& first, const StepInfo& step) {
    std::string nodes = step.nodes.empty() ? "" : step.nodes[0];
    if (step.nodes.size() > 1) nodes += fmt::format(" (+{})", step.nodes.size() - 1);
    return {first,
            step.device,
            step.kernel,
            step.tuning,
            std::string(to_string(step.used.acc)),
            std::string(to_string(step.used.src)),
            std::string(to_string(step.used.store)),
            nodes};
}

Table step_table(const std::string& first) {
    return {{first, "device", "kernel", "chosen by", "acc", "src", "store", "nodes"}};
}

/// A stateful model starts each run from its reset state.
std::vector<double> time_runs(InferRequest& request, std::size_t wanted) {
    ProgressLine progress;
    std::vector<double> times;
    const Stopwatch total;
    double shown_at = 0;
    while (wanted != 0 ? times.size() < wanted
                       : times.size() < least_runs || total.milliseconds() < bench_milliseconds) {
        request.reset_state();
        const Stopwatch stopwatch;
        request.infer();
        times.push_back(stopwatch.milliseconds());
        if (total.milliseconds() - shown_at < bench_milliseconds / 4) continue;
        shown_at = total.milliseconds();
        progress.show(fmt::format("Timed {} runs", times.size()));
    }
    return times;
}

/// Profiling slows a queue, so it has runs of its own.
std::vector<StepInfo> time_steps(Core& core, const Options& options) {
    InferRequest request = load(core, options, true, {{"PERF_COUNT", "YES"}}).request;
    request.infer();
    std::vector<StepInfo> steps = request.get_profiling_info();
    std::vector<std::vector<double>> times(steps.size());
    for (std::size_t run = 0; run < profiled_runs; ++run) {
        request.reset_state();
        request.infer();
        const std::vector<StepInfo> profile = request.get_profiling_info();
        for (std::size_t i = 0; i < steps.size(); ++i) times[i].push_back(profile[i].milliseconds);
    }
    for (std::size_t i = 0; i < steps.size(); ++i) steps[i].milliseconds = median(times[i]);
    return steps;
}

Json measure_latency(Core& core, const Options& options) {
    const Stopwatch compiling;
    Loaded loaded = load(core, options, true);
    // A runtime may finish compiling a kernel only when it is first launched.
    loaded.request.infer();
    const double compile_ms = compiling.milliseconds();
    const std::vector<double> times = time_runs(loaded.request, static_cast<std::size_t>(options.runs));
    return {{"device", loaded.model.get_property("EXECUTION_DEVICES")},
            {"median_ms", median(times)},
            {"min_ms", std::ranges::min(times)},
            {"runs", times.size()},
            {"compile_ms", compile_ms},
            {"programs_built", std::stoi(loaded.model.get_property("KEEL_PROGRAMS_BUILT"))}};
}

}  // namespace

int run_model(const Options& options) {
    // One inference cannot repay the build of a chain.
    Core core = configured_core(options, {{"KEEL_CHAIN", "NO"}});
    Loaded loaded = load(core, options, false);
    loaded.request.infer();

    os::make_folder(options.output_folder);
    Json outputs = Json::array();
    Table table;
    os::StagedFiles staged(options.output_folder);
    for (const Port& port : loaded.model.outputs()) {
        const Tensor tensor = loaded.request.get_output_tensor(outputs.size());
        const std::string name = fmt::format("{}.npy", outputs.size());
        const std::string file = (os::Path(options.output_folder) / name).string();
        in_context([&] { return "no output was written"; }, [&] { write_npy(staged.add(name), tensor); });
        outputs.push_back(
            {{"file", file}, {"name", port.name}, {"type", to_string(port.type)}, {"shape", tensor.get_shape()}});
        table.push_back({file, std::string(to_string(port.type)), shape_text(tensor.get_shape()), port.name});
    }
    staged.publish();
    options.json ? print_json({{"device", loaded.model.get_property("EXECUTION_DEVICES")},
                               {"outputs", outputs},
                               {"programs_built", std::stoi(loaded.model.get_property("KEEL_PROGRAMS_BUILT"))}})
                 : print_table(table);
    return exit_success;
}

int explain_model(const Options& options) {
    Core core = configured_core(options);
    Options chosen = options;
    if (!options.as_gpu.empty()) chosen.device = "cpu";
    Loaded loaded = load(core, chosen, true);
    if (!options.source_of.empty()) {
        const std::string source = loaded.request.get_source(options.source_of);
        options.json ? print_json({{"node", options.source_of}, {"source", source}, {"programs", programs_in(source)}})
                     : fmt::print("{}", printable(source, true));
        return exit_success;
    }

    const std::vector<StepInfo> steps = loaded.request.explain();
    Table table = step_table("step");
    for (std::size_t number = 0; const StepInfo& step : steps) {
        table.push_back(to_row(std::to_string(number++), step));
        for (const Rejection& rejection : step.rejected) {
            if (options.show_rejected || step.device == "cpu")
                table.push_back({"", "", fmt::format("  not {}: {}", rejection.kernel, rejection.reason)});
        }
    }
    const std::string device = options.as_gpu.empty() ? loaded.model.get_property("EXECUTION_DEVICES") : options.as_gpu;
    options.json ? print_json(explanation(device, steps)) : print_table(table);
    return exit_success;
}

int bench_model(const Options& options) {
    Core core = configured_core(options);
    Json result = measure_latency(core, options);
    Table table = step_table("ms");
    result["steps"] = Json::array();
    for (const StepInfo& step : time_steps(core, options)) {
        result["steps"].emplace_back(json_of(step))["ms"] = step.milliseconds;
        table.push_back(to_row(fmt::format("{:7.3f}", step.milliseconds), step));
    }
    if (options.json) {
        print_json(result);
        return exit_success;
    }
    print_table(table);
    fmt::print(
        "\nMedian {:.3f} ms, least {:.3f} ms, over {} runs on {}\nFirst result after {:.0f} ms, with {} programs built "
        "from source\n",
        result["median_ms"].get<double>(), result["min_ms"].get<double>(), result["runs"].get<int>(),
        result["device"].get<std::string>(), result["compile_ms"].get<double>(), result["programs_built"].get<int>());
    return exit_success;
}

}  // namespace keel::cli
