// Makes the schedule of an inference, and keeps it up to date.
#pragma once

#include <deque>
#include <span>

#include "runtime/schedule.hpp"

namespace keel {

/// Runs the pending steps of a schedule that is not yet whole, and gives its one output.
using ReadBack = std::function<Tensor(const Schedule&)>;

/// It remembers what each node was lowered from, and lowers again only the nodes for which that has changed.
/// From one token to the next, those are the nodes that see the length of the cache.
class Planner : private Lowering {
public:
    Planner(Executable& executable, const States& states);

    /// How many inputs have the shape that they had, and also the elements where those decide a shape.
    std::size_t unchanged_inputs(const std::vector<Tensor>& inputs) const;

    /// Not where a shape came from values that the device computed.
    bool is_reusable() const { return !is_stale_; }

    /// After an exception the planner is of no more use.
    const Schedule& update(const std::vector<Tensor>& inputs, const ReadBack& read_back);

private:
    /// What came of lowering a node, or of making an output dense.
    struct Work {
        std::vector<Step> steps;
        std::vector<std::shared_ptr<const Storage>> storages;
    };

    TensorRef allocate(ElementType type, const Shape& shape) override;
    void assign(std::size_t variable, const TensorRef& tensor) override;
    CacheSpace extend(const CacheAddition& addition) override;
    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override;

    bool decides_a_shape(std::size_t input) const;
    bool is_unchanged(std::size_t input, const Tensor& given) const;
    void start_over();
    void set_value(ValueId id, Value value);
    void set_input(std::size_t index, const Tensor& given);
    void set_variable(std::size_t index);
    bool needs_read_back(NodeId id, std::size_t input) const;
    void add_node(std::size_t position);
    ScheduledOutput make_output(ValueId id, Work& work);
    void bring_to_host(ValueId id, std::size_t position, const ReadBack& read_back);
    void find_last_uses();
    void keep_for_later(std::size_t position);
    void append_steps(std::span<const Work> works);
    void list_inputs();

    void start_work(Work& work, const Node& node);
    void finish_work();
    Place place_of(const TensorRef& tensor) const;
    std::shared_ptr<const PreparedOp> prepare(KernelDesc op);

    Executable& executable_;
    const States& states_;
    const Graph& graph_;
    Schedule schedule_;

    Values values_;
    std::vector<bool> has_changed_;
    std::vector<std::vector<NodeId>>
        unlisted_;  ///< for each value, the nodes behind it that made no step, such as views
    std::vector<NodeId> needed_;
    std::vector<Work> input_work_;
    std::vector<Work> node_work_;
    std::vector<Work> output_work_;
    std::vector<std::shared_ptr<const Storage>> variable_storages_;
    std::vector<std::size_t> tensor_bytes_;
    std::deque<std::shared_ptr<const PreparedOp>> recent_ops_;
    KeyRowsMaker key_rows_;

    // Each step runs once, however many read-backs follow it. Uses are positions in `needed_`.
    std::size_t nodes_run_ = 0;
    std::vector<std::size_t> last_use_of_value_;
    std::vector<std::size_t> last_use_of_tensor_;
    std::deque<Work> read_back_work_;
    KeptTensors kept_;

    bool is_stale_ = true;  ///< also where a shape came from values that the device computed
    bool needs_slots_ = true;

    Work* work_ = nullptr;
    std::vector<Step> replaced_steps_;
    std::size_t allocations_ = 0;
    const Node* node_ = nullptr;
    std::vector<NodeId> origins_;
};

}  // namespace keel
