// The executor: it runs inferences on one queue, with buffers that it keeps from one to the next.
#pragma once

#include <list>

#include "runtime/planner.hpp"

namespace keel {

class Request : private EarlyRunner {
public:
    explicit Request(std::shared_ptr<Executable> executable, std::shared_ptr<Workspace> shared = nullptr);

    /// Refuses a tensor that the model's input does not allow.
    void check_input(std::size_t index, const TensorRef& tensor) const;
    /// From the last few that were made, where the inputs allow it.
    const Schedule& schedule_for(const std::vector<TensorRef>& inputs, const std::vector<TensorRef>& targets = {});
    /// Enqueues an inference, and waits only where a shape depends on its results. The memory of the inputs and the
    /// targets, which `Arguments` describes, is in use until `finish` or `abandon`.
    void start(const std::vector<TensorRef>& inputs, const std::vector<TensorRef>& targets = {});
    void start_and_find_targets(const std::vector<TensorRef>& inputs, TargetFinder find_targets);
    /// Waits, commits the state, and gives the outputs that had no target.
    std::vector<Tensor> finish();
    /// Waits, and leaves the state as it was.
    void abandon();
    std::vector<Tensor> infer(const std::vector<Tensor>& inputs);

    /// The steps of the last inference with their times, under PERF_COUNT.
    const std::vector<StepInfo>& profile() const { return profile_; }
    States& states() { return states_; }
    Queue& queue() { return queue_; }

private:
    std::vector<Tensor> run_pending(const Schedule& schedule) override;
    Buffer* buffer_at(const Schedule& schedule, const Place& place) override;
    std::pair<Values, const Schedule*> run_body(const Graph& body, std::vector<TensorRef> inputs) override;

    const Schedule& plan();
    void choose_planner();
    void enqueue(const Schedule& schedule, bool may_replay);
    void upload(const Schedule& schedule);
    bool replay(const Schedule& schedule);
    void enqueue_steps(const Schedule& schedule);
    Tensor fetch_output(const Schedule& schedule, std::size_t index);
    void wait(const Schedule& schedule);

    std::shared_ptr<Executable> executable_;
    std::shared_ptr<Workspace> workspace_;
    Queue& queue_;
    States states_;
    std::list<Planner> planners_;
    std::shared_ptr<LastRun> last_run_ = std::make_shared<LastRun>();
    std::map<const Graph*, Request> bodies_;
    Arguments arguments_;
    const Schedule* running_ = nullptr;
    bool records_ = false;  ///< whether the running steps were enqueued one by one, and could be replayed
    std::vector<Tensor> outputs_;
    std::vector<std::unique_ptr<Buffer>> upload_buffers_;
    std::vector<Buffer*> uploads_;  ///< for each of the schedule's
    std::vector<StepInfo> profile_;
};

std::vector<TensorRef> borrowed(const std::vector<Tensor>& tensors);

}  // namespace keel
