// A run whose launches were one chain. To run it again costs the host an upload of its table, whatever its length.
#pragma once

#include "backends/ocl/queue.hpp"

namespace keel::ocl {

class ChainRecording : public Recording {
public:
    ChainRecording(ClQueue& queue, std::shared_ptr<Chain> chain, const DeviceFacts& facts)
        : queue_(queue), chain_(std::move(chain)), facts_(facts) {}
    void replay() override { queue_.launch(chain_); }

    /// Gives a step the arguments of another plan of the same programs. False where it needs other buffers.
    bool amend(int step, const KernelPlan& plan, const KernelPlan& before);

private:
    ClQueue& queue_;
    std::shared_ptr<Chain> chain_;
    const DeviceFacts& facts_;
    std::vector<std::int64_t> words_;
};

}  // namespace keel::ocl
