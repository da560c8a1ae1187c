#include "hosts/openvino/engine.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "backends/ocl/devices.hpp"
#include "base/text.hpp"
#include "runtime/devices.hpp"
#include "runtime/plan_file.hpp"

namespace keel::openvino {
namespace {

/// Never destroyed, since a driver may be gone by the time that static destructors run.
Devices& devices() {
    static auto* const shared = new Devices();
    return *shared;
}

Graph with_plan(Graph graph, const HostSettings& host) {
    for (Node& node : graph.nodes) host.apply(node);
    return graph;
}

std::string key_of(const std::string& device, const HostSettings& host) {
    std::string text = fmt::format("{} {}", device, host.settings.values);
    for (const auto& [name, contract] : host.plan) text += fmt::format(" {} {}", name, fields_of(contract));
    return fmt::format("{:016x}", std::hash<std::string>()(text));
}

/// It takes the place of the line that says what `auto` has chosen.
bool finds_no_device(const std::string& device) {
    const auto is_usable = [](const DeviceReport& found) {
        return why_unusable(found).empty() && !is_simulated(found);
    };
    if (lower_case(trim(device)) != "auto" || std::ranges::any_of(ocl::find_devices(), is_usable)) return false;
    warn_once("auto", ocl::with_driver_advice("there is no usable OpenCL device, so OpenVINO keeps the model") +
                          ". `keel devices` shows more");
    return true;
}

struct Living {
    std::mutex mutex;
    std::multimap<std::string, std::weak_ptr<Engine>> engines;
};

Living& living() {
    static Living shared;
    return shared;
}

}  // namespace

std::shared_ptr<Engine> Engine::create(const std::string& device, Settings settings) {
    std::shared_ptr<Engine> engine(new Engine(device, std::move(settings)));
    const std::lock_guard lock(living().mutex);
    std::erase_if(living().engines, [](const auto& entry) { return entry.second.expired(); });
    living().engines.emplace(engine->key, engine);
    return engine;
}

std::shared_ptr<Engine> Engine::find(const std::string& key) {
    const std::lock_guard lock(living().mutex);
    for (auto [entry, end] = living().engines.equal_range(key); entry != end; ++entry) {
        if (auto engine = entry->second.lock()) return engine;
    }
    return nullptr;
}

Properties Engine::model_properties() const {
    static const Settings defaults = read_settings({});
    Properties properties;
    for (const char* name :
         {"INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT", "DYNAMIC_QUANTIZATION_GROUP_SIZE", "KV_CACHE_PRECISION"}) {
        if (host.settings.value(name) != defaults.value(name)) properties[name] = host.settings.value(name);
    }
    return properties;
}

Engine::Engine(const std::string& device, Settings settings)
    : declines(finds_no_device(device)),
      host(std::move(settings)),
      backend(devices().create_backend(device, host.settings)),
      key(key_of(device, host)) {}

Engine::~Engine() {
    if (checks_names) host.report_unused_names();
    times.print("the steps of Keel's ops");
}

Program::Program(std::shared_ptr<Engine> engine, Graph graph)
    : engine_(std::move(engine)),
      executable_(std::make_shared<Executable>(with_plan(std::move(graph), engine_->host), engine_->host.settings,
                                               engine_->backend)) {}

void Program::run(const std::vector<Tensor>& inputs, const std::function<void(const std::vector<Tensor>&)>& take) {
    engine_->workspaces.lend(
        *engine_->backend, engine_->host.settings, [&](const std::shared_ptr<Workspace>& workspace) {
            std::unique_lock lock(mutex_);
            const bool is_first_run = requests_.empty();
            Request& request = requests_.try_emplace(workspace.get(), executable_, workspace).first->second;
            lock.unlock();
            if (is_first_run) engine_->host.explain(engine_->backend->name(), request, borrowed(inputs));
            take(request.infer(inputs));
            if (executable_->settings.profiling) engine_->times.add(request.profile());
        });
}

}  // namespace keel::openvino
