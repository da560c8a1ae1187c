// KEEL_AUDIT, for a host that owns the tensors: each step is checked against f32 on its own inputs.
#pragma once

#include "audit/step_probe.hpp"

namespace keel::audit {

class FaultLog {
public:
    /// Takes over the workspace's steps, and calls `log` at the first fault. Where that left the result finite, it
    /// goes on to the first that does not, which is the one that the user sees.
    FaultLog(Workspace& workspace, Backend& backend, const Settings& settings,
             std::function<void(const std::string&)> log);

    /// Counts the host's graphs, by which a fault is placed.
    void start_graph() { ++graphs_; }

private:
    void run(const Step& step, Queue& queue, const Bindings& bindings);

    StepProbe probe_;
    std::function<void(const std::string&)> log_;
    int graphs_ = 0;
    bool has_logged_ = false;
    bool is_done_ = false;
};

}  // namespace keel::audit
