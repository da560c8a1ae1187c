#include "keel/core.hpp"

#include <set>
#include <thread>

#include "api/ports.hpp"
#include "audit/audit.hpp"
#include "backends/ocl/devices.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/onednn/loader.hpp"
#include "base/errors.hpp"
#include "base/model_files.hpp"
#include "base/text.hpp"
#include "check/workers.hpp"
#include "frontends/onnx/reader.hpp"
#include "frontends/openvino/reader.hpp"
#include "runtime/block_float.hpp"
#include "runtime/devices.hpp"
#include "runtime/schedule.hpp"
#include "tune/from_report.hpp"
#include "tune/tuner.hpp"

namespace keel {
namespace {

DeviceInfo host_device(const std::string& id) {
    return {.id = id,
            .name = id == "cpu" ? "The fallback, in plain C++" : "The fallback, with oneDNN's primitives",
            .type = "cpu",
            .compute_units = std::thread::hardware_concurrency(),
            .why_unusable = id == "cpu" ? "" : onednn::why_unavailable()};
}

DeviceInfo opencl_device(std::size_t index) {
    const DeviceReport& report = ocl::find_devices()[index];
    return {.id = fmt::format("cl:{}", index),
            .name = report.name,
            .type = is_simulated(report) ? "simulator"
                    : report.is_cpu      ? "cpu"
                                         : "gpu",
            .platform = report.platform,
            .driver = report.driver,
            .compute_units = report.compute_units,
            .memory = report.memory,
            .why_unusable = ocl::why_unavailable(index)};
}

std::vector<DeviceInfo> all_devices() {
    std::vector<DeviceInfo> devices;
    for (std::size_t index = 0; index < ocl::find_devices().size(); ++index) devices.push_back(opencl_device(index));
    devices.insert(devices.end(), {host_device("onednn"), host_device("cpu")});
    return devices;
}

std::size_t device_to_tune(const std::string& id, const Settings& settings) {
    const auto index = opencl_index(id);
    if (!index) refuse("only an OpenCL device has variants to tune, and not '{}'", id);
    if (!settings.tuning_directory) refuse("there is nowhere to keep the tuning: set CACHE_DIR");
    return *index;
}

}  // namespace

struct Core::State {
    /// `id` is a resolved device, or empty for what holds on all.
    Properties defaults(const std::string& id = {}) {
        const std::lock_guard lock(mutex);
        return merge_properties(properties[""], properties[id]);
    }

    void set_defaults(const std::string& id, const Properties& added) {
        read_settings(added);
        const std::lock_guard lock(mutex);
        properties[id] = merge_properties(properties[id], added);
    }

    std::shared_ptr<Backend> backend(const std::string& id, const std::shared_ptr<ocl::Device>& opened = nullptr) {
        return devices.create_backend(id, read_settings(defaults(id)), std::nullopt, opened);
    }

    std::shared_ptr<Executable> compile(const Graph& graph, const std::string& device, const Properties& properties,
                                        const std::shared_ptr<ocl::Device>& opened) {
        read_settings(properties);
        const std::string id = resolve_device(device);
        const Properties given = merge_properties(defaults(id), properties);
        const Settings settings =
            in_context([&] { return graph.path; }, [&] { return read_settings(given, graph.properties); });
        return std::make_shared<Executable>(graph, settings,
                                            devices.create_backend(id, settings, std::nullopt, opened));
    }

    std::mutex mutex;
    std::map<std::string, Properties> properties;
    Devices devices;
};

Core::Core() : state_(std::make_shared<State>()) {}

std::vector<std::string> Core::get_available_devices() const {
    std::vector<std::string> ids;
    for (const DeviceInfo& device : all_devices()) {
        if (device.why_unusable.empty()) ids.push_back(device.id);
    }
    return ids;
}

std::vector<DeviceInfo> Core::describe_devices() const {
    const ocl::DiskCache cache(read_settings(state_->defaults()).cache_directory);
    std::vector<DeviceInfo> devices = all_devices();
    for (DeviceInfo& device : devices) {
        const auto index = opencl_index(device.id);
        if (index && device.why_unusable.empty())
            device.capabilities = capability_names(ocl::probed_facts(*index, cache));
    }
    return devices;
}

std::vector<std::string> Core::explain_missing_gpus() const {
    return ocl::explain_missing_gpus(ocl::find_devices());
}

void Core::set_property(const Properties& properties) {
    state_->set_defaults({}, properties);
}

void Core::set_property(const std::string& device, const Properties& properties) {
    state_->set_defaults(resolve_device(device), properties);
}

std::string Core::get_property(const std::string& device, const std::string& name) const {
    const std::string id = resolve_device(device);
    const Settings settings = read_settings(state_->defaults(id));
    if (upper_case(name) == "SUPPORTED_PROPERTIES") {
        std::string names = "FULL_DEVICE_NAME";
        for (const auto& entry : settings.values) names += "," + entry.first;
        return names;
    }
    if (upper_case(name) != "FULL_DEVICE_NAME") return settings.value(name);
    const auto index = opencl_index(id);
    return (index ? opencl_device(*index) : host_device(id)).name;
}

std::shared_ptr<Model> Core::read_model(const std::filesystem::path& xml, const std::filesystem::path& weights) const {
    const os::Path path = find_model(xml);
    if (!is_onnx(path)) return std::make_shared<Model>(Model(std::make_shared<Graph>(ir::read(path, weights))));
    if (!weights.empty()) refuse("{}: an ONNX model names its own files of weights, so give no other", path.string());
    return std::make_shared<Model>(Model(std::make_shared<Graph>(onnx::read(path))));
}

std::shared_ptr<Model> Core::read_model(const ModelInMemory& model) const {
    return std::make_shared<Model>(Model(std::make_shared<Graph>(ir::read(model))));
}

CompiledModel Core::compile_model(const std::shared_ptr<const Model>& model, const std::string& device,
                                  const Properties& properties) {
    if (!model) refuse("there is no model to compile");
    return CompiledModel(state_->compile(*model->graph_, device, properties, nullptr));
}

CompiledModel Core::compile_model(const std::shared_ptr<const Model>& model, const RemoteContext& context,
                                  const Properties& properties) {
    if (!model) refuse("there is no model to compile");
    const Backend& backend = *context.backend_;
    return CompiledModel(state_->compile(*model->graph_, backend.name(), properties, backend.opencl_device()));
}

RemoteContext Core::get_default_context(const std::string& device) {
    return RemoteContext(state_->backend(resolve_device(device)));
}

RemoteContext Core::create_context(const std::string& device, _cl_context* context) {
    const std::vector<std::size_t> held = ocl::devices_in(context);
    if (held.empty()) refuse("the cl_context holds no device that `keel devices` lists, such as only sub-devices");
    const std::string best = fmt::format("cl:{}", held[0]);
    const std::string id = resolve_device(lower_case(device) == "auto" ? best : device);
    const auto index = opencl_index(id);
    if (!index || std::ranges::count(held, *index) == 0)
        refuse("the cl_context does not hold device '{}': it holds {}", device, best);
    return RemoteContext(state_->backend(id, ocl::open_device(*index, context)));
}

CompiledModel Core::compile_model(const std::filesystem::path& xml, const std::string& device,
                                  const Properties& properties) {
    return compile_model(read_model(xml), device, properties);
}

AuditReport Core::audit(const std::shared_ptr<const Model>& model, const std::map<std::string, Tensor>& inputs,
                        const std::string& device, const Properties& properties, const AuditOptions& options) {
    if (!model) refuse("there is no model to audit");
    const Graph& graph = *model->graph_;
    const std::string id = resolve_device(device);
    const Properties given = merge_properties(state_->defaults(id), properties);
    std::vector<Tensor> tensors(graph.inputs.size());
    for (const auto& [name, tensor] : inputs) tensors[input_named(graph, name)] = tensor;
    return audit::audit(graph, std::move(tensors), given, state_->devices.create_backend(id, read_settings(given)),
                        options);
}

BlockFloatResult Core::bfp_quantize(const Tensor& tensor, const BlockFloatFormat& format, const std::string& device) {
    return round_to_blocks(tensor, format, *state_->backend(resolve_device(device)));
}

TuneReport Core::tune(const std::string& device, const std::vector<InferRequest>& requests, double seconds,
                      const Progress& progress) {
    const std::string id = resolve_device(device);
    Settings settings = read_settings(state_->defaults(id));
    const std::size_t index = device_to_tune(id, settings);
    if (!(seconds > 0)) refuse("the budget is a number of seconds above 0, not {}", seconds);
    std::vector<tune::Workload> jobs =
        requests.empty() ? tune::standard_workloads(settings.passes.precision) : std::vector<tune::Workload>();
    for (const InferRequest& request : requests) {
        const Schedule& schedule = request.schedule();
        std::set<const PreparedOp*> seen;
        for (const Step* step : schedule.steps) {
            if (!seen.insert(step->prepared.get()).second) continue;
            for (const bool one_row : {false, true}) {
                auto job = one_row && schedule.changes.variables.empty()
                               ? std::nullopt
                               : tune::workload_like(step->prepared->op, one_row);
                if (job) jobs.push_back(std::move(*job));
            }
        }
    }
    const DeviceFacts facts = ocl::probed_facts(index, ocl::DiskCache(settings.cache_directory));
    // Each repeat pays for a launch, and the programs that lose are of no use later.
    settings.chains_launches = settings.uses_tuning = false;
    settings.cache_directory.reset();
    const std::shared_ptr<Backend> backend = state_->devices.create_backend(id, settings, facts);
    return tune::tune({*backend, ocl::find_devices()[index], facts, *settings.tuning_directory}, jobs, seconds,
                      progress);
}

TuneReport Core::tune_from_report(const std::filesystem::path& report, const std::string& device) {
    const std::string id = resolve_device(device);
    const Settings settings = read_settings(state_->defaults(id));
    const std::size_t index = device_to_tune(id, settings);
    return tune::take_winners(report, ocl::find_devices()[index],
                              ocl::probed_facts(index, ocl::DiskCache(settings.cache_directory)),
                              *settings.tuning_directory);
}

std::vector<CheckResult> Core::check(const std::string& device, const CheckFilter& filter, const Progress& progress) {
    const std::string id = resolve_device(device);
    Settings settings = read_settings(state_->defaults(id));
    const auto index = opencl_index(id);
    const std::vector<Route> routes =
        index ? ocl::working_routes(*index, ocl::DiskCache(settings.cache_directory)) : std::vector<Route>();
    const auto facts = index ? std::optional(check::facts_to_check(ocl::find_devices()[*index], routes)) : std::nullopt;
    // A check's programs serve no model, and fetching their binaries would double its time on PoCL.
    settings.cache_directory.reset();
    const std::vector<check::Subject> subjects = check::subjects_of(id, facts, filter);
    // One variant or one shape is for a debugger, a simulator reports on standard error, and KEEL_AS_GPU is refused
    // below.
    if (index && subjects.size() > 1 && filter.shape.empty() && !is_simulated(ocl::find_devices()[*index]) &&
        settings.value("KEEL_AS_GPU").empty()) {
        const check::WorkerDevice same = {*index, routes, settings.kernel_directory};
        if (auto results = check::check_in_workers(same, subjects, progress)) return std::move(*results);
    }
    // Only now, since a GPU in exclusive-process mode would keep the workers out.
    const std::shared_ptr<Backend> backend = state_->devices.create_backend(id, settings, facts);
    return check::check_in_this_process(*backend, facts, subjects, filter.shape, progress);
}

}  // namespace keel
