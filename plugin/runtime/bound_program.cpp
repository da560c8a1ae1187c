#include "runtime/bound_program.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel {
namespace {

const Region& region_of(const TensorRef& tensor) {
    return static_cast<const Region&>(*tensor.storage);
}

/// An op whose tensors have no place yet.
struct Draft {
    const Node* node = nullptr;
    KernelDesc op;
    std::vector<TensorRef> inputs;
    TensorRef output;
    std::shared_ptr<const Weights> weights;

    bool touches(const Region& region) const {
        const auto overlaps = [&](const TensorRef& tensor) {
            return !tensor.is_on_host() && region_of(tensor).overlaps(region);
        };
        return overlaps(output) || std::ranges::any_of(inputs, overlaps);
    }
};

/// Its own tensors are regions with no buffer, whose offset is their number.
class Drafter : public Lowering {
public:
    Drafter(Graph& graph, const std::vector<TensorRef>& targets) {
        for (const Node& node : graph.nodes) {
            if (!node.operation) continue;
            node_ = &node;
            const Values results = lower_node(node, gather_inputs(node, graph.values), *this);
            for (std::size_t i = 0; i < results.size(); ++i) graph.values[node.outputs[i]] = results[i];
        }
        for (std::size_t i = 0; i < targets.size(); ++i) {
            node_ = &graph.producer(graph.outputs[i].value);
            const TensorRef& tensor = graph.values[graph.outputs[i].value].tensor;
            if (!bind(tensor, targets[i])) copy(tensor, reshape(targets[i], tensor.view.sizes));
        }
    }

    TensorRef allocate(ElementType type, const Shape& shape) override {
        const auto region =
            std::make_shared<Region>(Region{{bytes_for(type, element_count(shape))}, nullptr, tensor_bytes.size()});
        tensor_bytes.push_back(with_headroom(region->bytes));
        own_.push_back(region);
        return {region, TensorView::dense(type, shape)};
    }

    std::vector<Draft> drafts;
    std::vector<std::size_t> tensor_bytes;

private:
    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override {
        if (node_->operation->rounds_output() && op.kind() != OpKind::copy) op.promise = node_->promise;
        drafts.push_back({node_, std::move(op), inputs, output, weights});
    }

    /// Lets the steps that make an output write it where the host wants it, if none of them or after reads there.
    bool bind(const TensorRef& tensor, const TensorRef& target) {
        if (tensor.is_on_host() || region_of(tensor).buffer != nullptr || tensor.view.type != target.view.type ||
            !tensor.view.is_dense() || tensor.storage->bytes != target.storage->bytes)
            return false;
        const auto first =
            std::ranges::find_if(drafts, [&](const Draft& draft) { return draft.output.storage == tensor.storage; });
        if (std::any_of(first, drafts.end(), [&](const Draft& draft) { return draft.touches(region_of(target)); }))
            return false;
        *own_[region_of(tensor).offset] = region_of(target);
        return true;
    }

    const Node* node_ = nullptr;
    std::vector<std::shared_ptr<Region>> own_;
};

/// Also moves `view` to where the tensor lies in its buffer.
Place place_of(const TensorRef& tensor, TensorView& view) {
    if (tensor.is_on_host()) return {.kind = Place::Kind::uploaded, .host = tensor.storage};
    const Region& region = region_of(tensor);
    if (region.buffer == nullptr) return {.kind = Place::Kind::planned, .index = region.offset};
    const std::size_t width = bytes_for(view.type, 1);
    if (region.offset % width != 0) refuse("a tensor of {} starts at byte {}", to_string(view.type), region.offset);
    view.offset += static_cast<std::int64_t>(region.offset / width);
    return {.kind = Place::Kind::constant, .buffer = region.buffer};
}

}  // namespace

BoundProgram::BoundProgram(Graph graph, const std::vector<TensorRef>& targets, Backend& backend,
                           const Settings& settings)
    : graph_(std::move(graph)), backend_(backend) {
    run_passes(graph_, settings.passes);

    Drafter drafter(graph_, targets);
    for (Draft& draft : drafter.drafts) {
        in_context([&] { return describe(*draft.node); },
                   [&] {
                       Step& step = steps_.emplace_back(
                           Step{.node = draft.node, .origins = {graph_.producers[draft.node->outputs[0]]}});
                       for (std::size_t i = 0; i < draft.inputs.size(); ++i)
                           step.inputs.push_back(place_of(draft.inputs[i], draft.op.inputs[i]));
                       step.output = place_of(draft.output, draft.op.output);
                       if (draft.weights) step.weights = static_cast<const Region&>(*draft.weights->storage).buffer;
                       step.prepared = prepare_op(std::move(draft.op), *draft.node, backend, settings);
                   });
    }
    for (const Step& step : steps_) schedule_.steps.push_back(&step);
    plan_slots(schedule_, drafter.tensor_bytes);
}

Buffer* BoundProgram::buffer_at(const Place& place, const Workspace& workspace) const {
    switch (place.kind) {
        case Place::Kind::planned: return workspace.slots[schedule_.memory.slot_of[place.index]].buffer.get();
        case Place::Kind::uploaded: return uploads_.at(place.host.get()).get();
        default: return place.buffer;
    }
}

void BoundProgram::run(Workspace& workspace) {
    workspace.reserve(schedule_.memory, backend_);
    std::vector<const Buffer*> used(schedule_.memory.slot_bytes.size());
    for (std::size_t i = 0; i < used.size(); ++i) used[i] = workspace.slots[i].buffer.get();
    // A replay would still be right, but would keep the old slots alive.
    if (std::exchange(replayed_slots_, used) != used) replay_ = nullptr;
    try {
        run_and_wait(schedule_, *workspace.queue, [&] { replay_ ? replay_() : enqueue(workspace); });
    } catch (...) {
        // The failure may have been that of an upload.
        uploads_.clear();
        replay_ = nullptr;
        throw;
    }
    replay_ = workspace.queue->last_work();
}

void BoundProgram::enqueue(Workspace& workspace) {
    Queue& queue = *workspace.queue;
    for (const Step& step : steps_) {
        for (const Place& input : step.inputs) {
            if (input.kind != Place::Kind::uploaded || uploads_.contains(input.host.get())) continue;
            std::unique_ptr<Buffer> buffer = backend_.allocate(input.host->bytes);
            queue.write(*buffer, 0, input.host->host, input.host->bytes);
            uploads_[input.host.get()] = std::move(buffer);
        }
    }
    enqueue_steps(schedule_, workspace, bindings_, [&](const Place& place) { return buffer_at(place, workspace); });
}

}  // namespace keel
