#include "runtime/schedule.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "graph/ops/shapes.hpp"

namespace keel {
namespace {

constexpr int before_all_steps = -1;
constexpr int after_all_steps = std::numeric_limits<int>::max();

bool decides_a_shape(const Executable& executable, std::size_t input) {
    return executable.runs_on_host(executable.graph.producers[executable.graph.inputs[input].value]);
}

TensorRef copy_to_host(const Tensor& tensor) {
    TensorRef copy = TensorRef::on_host(tensor.get_element_type(), tensor.get_shape());
    std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.get_byte_size(), copy.writable());
    return copy;
}

class Scheduler : public Lowering {
public:
    Scheduler(Executable& executable, const ReadBack& read_back)
        : executable_(executable),
          read_back_(read_back),
          graph_(executable.graph),
          values_(graph_.values),
          unlisted_(values_.size()) {}

    Schedule run(const std::vector<Tensor>& inputs) && {
        for (std::size_t i = 0; i < inputs.size(); ++i) add_input(i, inputs[i]);
        for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
            if (graph_.nodes[id].operation) add_node(id);
        }
        for (const GraphPort& output : graph_.outputs) add_output(output.value);
        schedule_.memory = plan_memory(lifetimes_);
        return std::move(schedule_);
    }

    TensorRef allocate(ElementType type, const Shape& shape) override {
        const auto storage = std::make_shared<Storage>(Storage{bytes_for(type, element_count(shape))});
        places_[storage] = {.tensor = lifetimes_.size()};
        lifetimes_.push_back({storage->bytes, now(), now()});
        return {storage, TensorView::dense(type, shape)};
    }

private:
    int now() const { return static_cast<int>(schedule_.steps.size()); }

    Place use(const TensorRef& tensor, int until) {
        Place& place = places_[tensor.storage];
        if (!tensor.is_on_host()) {
            lifetimes_[place.tensor].last = std::max(lifetimes_[place.tensor].last, until);
        } else if (!place.fixed) {
            place.fixed = executable_.upload(*tensor.storage);
        }
        return place;
    }

    void add_input(std::size_t index, const Tensor& given) {
        Value& value = values_[graph_.inputs[index].value];
        value.known_shape = given.get_shape();
        if (decides_a_shape(executable_, index)) {
            value.tensor = copy_to_host(given);
            schedule_.inputs.emplace_back();
            return;
        }
        value.tensor = allocate(value.type, value.shape());
        lifetimes_.back().first = before_all_steps;
        schedule_.inputs.emplace_back(use(value.tensor, before_all_steps));
    }

    void add_node(NodeId id) {
        const Node& node = graph_.nodes[id];
        const bool on_host = executable_.runs_on_host(id);
        for (std::size_t i = 0; i < node.inputs.size() && node.as<ShapeOf>() == nullptr; ++i) {
            if ((on_host || node.operation->reads_on_host(i)) && !values_[node.inputs[i]].has_data())
                bring_to_host(node.inputs[i]);
        }
        node_ = &node;
        origins_.clear();
        if (!on_host) {
            origins_.push_back(id);
            for (const ValueId input : node.inputs) {
                if (graph_.producer(input).is_constant) origins_.push_back(graph_.producers[input]);
                origins_.insert(origins_.end(), unlisted_[input].begin(), unlisted_[input].end());
            }
        }
        const int steps_before = now();
        HostLowering host;
        Values results = lower_node(node, gather_inputs(node, values_), on_host ? static_cast<Lowering&>(host) : *this);
        for (std::size_t i = 0; i < results.size(); ++i) {
            values_[node.outputs[i]] = std::move(results[i]);
            if (now() == steps_before) unlisted_[node.outputs[i]] = origins_;
        }
    }

    /// Runs the steps so far, since a shape depends on what they compute.
    void bring_to_host(ValueId id) {
        add_output(id);
        schedule_.memory = plan_memory(lifetimes_);
        schedule_.is_reusable = false;
        const Tensor computed = read_back_(schedule_);
        schedule_.outputs.clear();
        values_[id].tensor = copy_to_host(computed);
    }

    void add_output(ValueId id) {
        const Value& value = values_[id];
        node_ = &graph_.producer(id);
        origins_ = unlisted_[id].empty() ? std::vector{graph_.producers[id]} : unlisted_[id];
        TensorRef tensor = value.tensor;
        if (tensor.view.type != value.type || !tensor.view.is_dense()) {
            HostLowering host;
            Lowering& lowering = tensor.is_on_host() ? static_cast<Lowering&>(host) : *this;
            tensor = lowering.allocate(value.type, value.shape());
            lowering.copy(value.tensor, tensor);
        } else if (const auto writer = writers_.find(tensor.storage.get()); writer != writers_.end()) {
            list_origins(schedule_.steps[writer->second]);
        }
        schedule_.outputs.push_back({tensor, tensor.is_on_host() ? Place{} : use(tensor, after_all_steps)});
    }

    void list_origins(Step& step) const {
        std::set<std::string> listed(step.origins.begin(), step.origins.end());
        for (const NodeId id : origins_) {
            for (const std::string& name : graph_.nodes[id].origins) {
                if (listed.insert(name).second) step.origins.push_back(name);
            }
        }
    }

    std::unique_ptr<Task> prepare(const OpDesc& op) const {
        if (node_->uses_fallback) return cpu::fallback_task(op, cpu::fallback_arithmetic(op));
        const std::vector<std::string>& forced = executable_.settings.forced_variants;
        std::unique_ptr<Task> task = executable_.backend->prepare(op, forced);
        for (const Rejection& rejection : task->choice.rejected) {
            if (std::ranges::count(forced, rejection.kernel) == 0 ||
                std::ranges::count(forced, task->choice.kernel) != 0)
                continue;
            warn_once("forced " + rejection.kernel, fmt::format("KEEL_VARIANT: {} cannot run {}: {}", rejection.kernel,
                                                                describe(*node_), rejection.reason));
        }
        return task;
    }

    void submit(OpDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override {
        if (node_->operation && node_->operation->rounds_output() && op.kind != OpKind::copy)
            op.promise = node_->promise;
        Step step{.node = node_,
                  .task = prepare(op),
                  .output = use(output, now()),
                  .weights = weights ? executable_.packed(*weights) : nullptr};
        step.op = std::move(op);
        for (const TensorRef& input : inputs) step.inputs.push_back(use(input, now()));
        list_origins(step);
        writers_[output.storage.get()] = schedule_.steps.size();
        schedule_.steps.push_back(std::move(step));
    }

    Executable& executable_;
    const ReadBack& read_back_;
    const Graph& graph_;
    Values values_;
    std::vector<std::vector<NodeId>>
        unlisted_;  ///< for each value, the nodes behind it that made no step, such as views
    Schedule schedule_;
    std::vector<Lifetime> lifetimes_;
    std::map<std::shared_ptr<const Storage>, Place> places_;
    std::map<const Storage*, std::size_t> writers_;
    const Node* node_ = nullptr;
    std::vector<NodeId> origins_;
};

}  // namespace

std::string schedule_key(const Executable& executable, const std::vector<Tensor>& inputs) {
    std::string key;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        key += shape_text(inputs[i].get_shape());
        if (decides_a_shape(executable, i))
            key.append(static_cast<const char*>(inputs[i].data()), inputs[i].get_byte_size());
    }
    return key;
}

Schedule make_schedule(Executable& executable, const std::vector<Tensor>& inputs, const ReadBack& read_back) {
    return Scheduler(executable, read_back).run(inputs);
}

StepInfo describe(const Step& step) {
    const Choice& choice = step.task->choice;
    StepInfo info{
        step.origins,   std::string(to_string(step.op.kind)), choice.device, choice.kernel, choice.arithmetic.types,
        choice.rejected};
    info.used.store = final_store(step.op);
    if (!choice.arithmetic.integer_sums) info.used.scale_order = ScaleOrder::undefined;
    return info;
}

}  // namespace keel
