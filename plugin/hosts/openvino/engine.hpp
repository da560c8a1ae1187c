// Runs the graphs of Keel's ops, from any number of the host's threads.
#pragma once

#include <atomic>

#include "runtime/host_settings.hpp"
#include "runtime/request.hpp"

namespace keel::openvino {

using Properties = std::map<std::string, std::string>;

/// One device under one set of properties.
class Engine {
public:
    static std::shared_ptr<Engine> create(const std::string& device, Settings settings);

    /// The one with this key, if it is alive.
    static std::shared_ptr<Engine> find(const std::string& key);

    ~Engine();
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;

    /// The properties that a model may set for itself, where they are not the defaults.
    Properties model_properties() const;

    /// For `auto` with no OpenCL device. OpenVINO is faster than Keel's fallback, so Keel runs only its saved ops.
    const bool declines;

    const HostSettings host;
    const std::shared_ptr<Backend> backend;
    const std::string key;  ///< a digest of the device, the properties and the plan
    Workspaces workspaces;
    StepTimes times;

    /// Counted here, and not for the process, since OpenVINO's cache knows a model by its ops' numbers too.
    std::atomic<std::int64_t> ops_made = 0;

    /// Whether the names of the plan are still to be checked against what ran.
    std::atomic<bool> checks_names = false;

private:
    Engine(const std::string& device, Settings settings);
};

/// A graph with its weights on the device.
class Program {
public:
    Program(std::shared_ptr<Engine> engine, Graph graph);

    /// The outputs may lie in the workspace, and last only while `take` runs.
    void run(const std::vector<Tensor>& inputs, const std::function<void(const std::vector<Tensor>&)>& take);

private:
    std::shared_ptr<Engine> engine_;
    std::shared_ptr<Executable> executable_;
    std::mutex mutex_;
    std::map<const Workspace*, Request> requests_;
};

}  // namespace keel::openvino
