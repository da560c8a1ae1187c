// Runs inferences on one queue, with buffers that it keeps from one to the next.
#pragma once

#include <list>

#include "runtime/schedule.hpp"

namespace keel {

class Request {
public:
    explicit Request(std::shared_ptr<Executable> executable);

    /// Refuses a tensor that the model's input does not allow.
    void check_input(std::size_t index, const Tensor& tensor) const;

    /// From the last few that were made, where the inputs allow it.
    const Schedule& schedule_for(const std::vector<Tensor>& inputs);

    std::vector<Tensor> infer(const std::vector<Tensor>& inputs);

    /// The steps of the last inference with their times, under PERF_COUNT.
    const std::vector<StepInfo>& profile() const { return profile_; }

private:
    std::vector<Tensor> execute(const Schedule& schedule, const std::vector<Tensor>& inputs);
    void reserve(const MemoryPlan& memory);
    void enqueue(const Schedule& schedule, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs);

    std::shared_ptr<Executable> executable_;
    std::list<std::pair<std::string, Schedule>> schedules_;
    std::vector<std::unique_ptr<Buffer>> slots_;
    std::unique_ptr<Queue> queue_;
    std::vector<StepInfo> profile_;
};

}  // namespace keel
