// Runs inferences on one queue, with buffers that it keeps from one to the next.
#pragma once

#include <list>
#include <unordered_map>

#include "runtime/planner.hpp"

namespace keel {

class Request {
public:
    explicit Request(std::shared_ptr<Executable> executable, std::shared_ptr<Workspace> shared = nullptr);

    /// Refuses a tensor that the model's input does not allow.
    void check_input(std::size_t index, const Tensor& tensor) const;

    /// From the last few that were made, where the inputs allow it.
    const Schedule& schedule_for(const std::vector<Tensor>& inputs);

    std::vector<Tensor> infer(const std::vector<Tensor>& inputs);

    /// The steps of the last inference with their times, under PERF_COUNT.
    const std::vector<StepInfo>& profile() const { return profile_; }

    States& states() { return states_; }

private:
    void choose_planner(const std::vector<Tensor>& inputs);
    std::vector<Tensor> execute(const Schedule& schedule, const std::vector<Tensor>& inputs);
    Buffer* buffer_at(const Schedule& schedule, const Place& place);
    Buffer* upload(const Storage& host);
    void enqueue(const Schedule& schedule, const std::vector<Tensor>& inputs);
    Tensor fetch_output(const Schedule& schedule, std::size_t index);

    std::shared_ptr<Executable> executable_;
    std::shared_ptr<Workspace> workspace_;
    Queue& queue_;
    States states_;
    std::list<Planner> planners_;
    std::vector<std::unique_ptr<Buffer>> uploads_;
    std::unordered_map<const Storage*, Buffer*> uploaded_;  ///< what the first of `uploads_` hold in this inference
    Bindings bindings_;
    std::vector<StepInfo> profile_;
};

}  // namespace keel
