// The launches of a run, with their buffers, so that the next run need not go through its steps again.
#pragma once

#include "backends/ocl/queue.hpp"

namespace keel::ocl {

/// The plan of each launch must outlive it.
class LaunchRecording : public Recording {
public:
    LaunchRecording(ClQueue& queue, std::vector<Launched> launched, const DeviceFacts& facts)
        : queue_(queue), launched_(std::move(launched)), facts_(facts) {}
    void replay() override { queue_.launch(launched_); }

    /// Gives a step the arguments of another plan of the same programs. False where it needs other buffers.
    bool amend(int step, const KernelPlan& plan, const KernelPlan& before);

private:
    ClQueue& queue_;
    std::vector<Launched> launched_;  ///< in the order of their steps
    const DeviceFacts& facts_;
    std::vector<std::int64_t> words_;
};

}  // namespace keel::ocl
