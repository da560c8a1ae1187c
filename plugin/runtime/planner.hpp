// Makes the schedule of an inference, and keeps it up to date.
#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "runtime/schedule.hpp"

namespace keel {

/// Gives the targets for outputs of these shapes, in a host that has none before it knows them.
using TargetFinder = std::function<std::vector<TensorRef>(const std::vector<Shape>&)>;

/// The tensors of one run. An input lies in host memory or in a buffer of the caller's.
struct Arguments {
    std::vector<TensorRef> inputs;
    /// For each output, the dense place in a caller's buffer that gets it. One with no storage goes to the host.
    /// A target may overlap inputs: those are read before it is written.
    std::vector<TensorRef> targets;
    bool is_body = false;       ///< each output that the device makes then goes to a new buffer
    TargetFinder find_targets;  ///< the planner calls it once, and keeps what it gives in `targets`
};

/// Runs the steps that are planned so far, where the rest of the plan depends on their results.
class EarlyRunner {
public:
    virtual ~EarlyRunner() = default;
    /// Gives the schedule's outputs, on the host.
    virtual std::vector<Tensor> run_pending(const Schedule& schedule) = 0;
    virtual Buffer* buffer_at(const Schedule& schedule, const Place& place) = 0;
    /// Gives the body's outputs, and the schedule that made them.
    virtual std::pair<Values, const Schedule*> run_body(const Graph& body, std::vector<TensorRef> inputs) = 0;
};

/// It remembers what each node was lowered from, and lowers again only the nodes for which that has changed.
/// From one token to the next, those are the nodes that see the length of the cache, and of those only the first
/// layer's.
class Planner : private Lowering {
public:
    Planner(Executable& executable, const States& states, const Queue& queue, EarlyRunner& runner);

    /// How many inputs have the shape and place that they had, and also the elements where those decide a shape.
    std::size_t unchanged_inputs(const std::vector<TensorRef>& inputs) const;
    /// Whether the model takes a KV cache as inputs, and these inputs look like the next token's.
    bool continues(const std::vector<TensorRef>& inputs) const;
    /// Not where a shape came from values that the device computed.
    bool is_reusable() const { return !is_stale_; }
    /// After an exception the planner is of no more use.
    const Schedule& update(Arguments& arguments);

private:
    /// What came of lowering a node, or of making an output dense. A node that is lowered again gets the same tensors.
    struct Work {
        Values inputs;
        std::vector<Step> steps;
        std::vector<std::shared_ptr<const Storage>> storages;
        std::vector<std::size_t> uploads;
        std::optional<std::size_t> cache;  ///< the KV cache that it extends
        /// The later nodes that do the same on tensors of the same form, and so take over this one's kernels.
        std::vector<Work*> repeats;
    };
    /// A step's kernel is chosen last, once it is known where its tensors lie.
    struct Draft {
        KernelDesc op;
        Step* step = nullptr;
    };

    TensorRef allocate(ElementType type, const Shape& shape) override;
    void assign(std::size_t variable, const TensorRef& tensor) override;
    CacheSpace extend(const CacheAddition& addition) override;
    TensorRef draw(std::optional<std::uint64_t> key, std::uint64_t blocks) override;
    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override;

    bool is_unchanged(std::size_t input, const TensorRef& given) const;
    void start_over();
    bool lower_changes(Arguments& arguments);
    void set_value(ValueId id, Value value);
    void set_input(std::size_t index, const TensorRef& given);
    void set_variable(std::size_t index);
    bool needs_read_back(NodeId id, std::size_t input) const;
    void add_node(std::size_t position);
    void start_work(Work& work, const Node& node);
    void finish_work();
    Place place_of(const TensorRef& tensor);
    std::shared_ptr<const PreparedOp> prepare(Draft& draft, Preparing how);
    void prepare_drafts();
    void list_steps(std::size_t end);

    // planner_outputs.cpp
    bool targets_have_moved(const Arguments& arguments);
    bool presents_fit(const Arguments& arguments) const;
    bool is_own_present(const Place& place) const;
    bool follow_present(std::size_t index);
    bool may_overwrite(std::size_t input, std::size_t output) override;
    bool finds_other_targets(Arguments& arguments);
    TensorRef made_dense(const TensorRef& tensor, ElementType type, bool needs_own_tensor);
    void make_output(std::size_t index, const Arguments& arguments);
    void bind_output(std::size_t index, const Arguments& arguments);
    void read_back(ValueId id);
    TensorRef to_host(const TensorRef& tensor) override;
    Values call(const Graph& body, const Values& inputs) override;
    std::vector<Tensor> run_so_far(std::vector<ScheduledOutput> outputs, const Values& kept);

    // planner_repeats.cpp
    void find_repeats();
    bool repeats_first(const KvCache& cache) const;
    bool caches_still_repeat() const;
    void update_repeats(const Work& first);
    void copy_value(ValueId id, Value& value) const;

    Executable& executable_;
    const States& states_;
    const Queue& queue_;
    EarlyRunner& runner_;
    const Graph& graph_;
    Schedule schedule_;
    Values values_;
    std::vector<bool> has_changed_;  ///< in this update
    std::vector<bool> varies_;       ///< in any update since the first
    /// For each value, the nodes behind it that made no step, such as views.
    std::vector<std::vector<const Node*>> unlisted_;
    std::vector<NodeId> needed_;
    std::vector<std::size_t> element_reads_;  ///< of each value, by nodes and as an output
    /// For each output that is an input with more rows, as a KV cache is, that input.
    std::vector<std::optional<std::size_t>> past_of_;
    std::vector<bool> is_over_past_;  ///< for each output, whether its target is exactly its past
    std::vector<bool> is_in_place_;   ///< and whether the steps then write to that past
    std::vector<Work> input_work_;
    std::vector<Work> node_work_;  ///< by position in `needed_`
    std::deque<Work> output_work_;
    std::vector<std::shared_ptr<const Storage>> variable_storages_;
    std::vector<std::size_t> tensor_bytes_;
    std::vector<Draft> drafts_;
    std::deque<std::shared_ptr<const PreparedOp>> recent_ops_;
    /// Each node's ops in order, in this schedule and the last. One with a read-back is made anew in each inference,
    /// and most of its steps are as they were.
    using OpsByNode = std::unordered_map<const Node*, std::vector<std::shared_ptr<const PreparedOp>>>;
    OpsByNode own_ops_;
    OpsByNode last_ops_;
    KeyRowsMaker key_rows_;
    std::vector<std::int64_t> target_layout_;  ///< all that the binding of the outputs depends on

    /// For each value, the one that holds its form: itself, or the same value of the node that its own node repeats.
    std::vector<ValueId> original_;
    /// Once repeats are known, the positions of the nodes that read what varies and that repeat no other.
    std::optional<std::vector<std::size_t>> originals_;

    // Each step runs once, however many read-backs follow it. Uses are positions in `needed_`.
    std::size_t nodes_listed_ = 0;
    std::vector<std::size_t> last_use_of_value_;
    std::vector<std::size_t> last_use_of_tensor_;
    std::deque<std::vector<Step>> early_steps_;
    std::map<std::pair<const Node*, std::size_t>, Step> body_steps_;  ///< each once, however often it ran
    std::vector<std::shared_ptr<const void>> body_results_;
    KeptTensors kept_;

    bool is_new_ = true;
    bool is_stale_ = true;
    bool needs_slots_ = true;
    bool is_rearranged_ = true;  ///< some node has other steps or other tensors than before

    // The work in hand.
    Work* work_ = nullptr;
    const Node* node_ = nullptr;
    std::size_t position_ = 0;
    std::vector<Step> steps_;
    std::vector<const Node*> origins_;
    std::size_t allocations_ = 0;
    std::size_t uploads_ = 0;
};

/// Whether a node that read one would be lowered in the same way from the other, but for where its tensors lie.
bool have_same_form(const Value& first, const Value& second);

}  // namespace keel
