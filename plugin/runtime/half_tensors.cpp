#include "runtime/half_tensors.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "kernel_selector/arithmetic.hpp"
#include "ops/attention/attention.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/rope/rope.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/state/state.hpp"

namespace keel {
namespace {

ElementType type_of(Precision store) {
    return store == Precision::f16 ? ElementType::f16 : store == Precision::bf16 ? ElementType::bf16 : ElementType::f32;
}

/// Kernels take cos and sin only in f32, and others would send the step to the fallback.
bool is_rotation_table(const Node& node, std::size_t input) {
    if (const auto* attention = node.as<Attention>())
        return attention->roles[input] == Attention::Role::cos || attention->roles[input] == Attention::Role::sin;
    // The past and the new K and V come first.
    return node.as<CacheAppend>() != nullptr ? input >= 4 : node.as<Rope>() != nullptr && input >= 1;
}

bool has_narrow_store(const Node& node) {
    const auto* fused = node.as<Fusable>();
    const bool has_terms = fused != nullptr && !fused->expression.terms.empty();
    return type_of(has_terms ? fused->expression.terms.back().store : node.promise.contract.store) != ElementType::f32;
}

/// Holds a node's tensors and ops back until all are known, and then passes them on with their types chosen.
class Draft : public Lowering {
public:
    explicit Draft(const Node& node) : node_(node) {}

    TensorRef allocate(ElementType type, const Shape& shape) override {
        return tensors_.emplace_back(TensorRef{std::make_shared<Storage>(), TensorView::dense(type, shape)});
    }

    void pass_on(Lowering& lowering, Values& results) {
        for (const TensorRef& drafted : tensors_) {
            const bool is_result = std::ranges::any_of(
                results, [&](const Value& result) { return result.tensor.storage == drafted.storage; });
            const ElementType type = is_result ? narrowest_type(drafted) : drafted.view.type;
            const TensorRef real = lowering.allocate(type, drafted.view.sizes);
            const auto replace = [&](TensorRef& tensor) {
                if (tensor.storage != drafted.storage) return;
                tensor.storage = real.storage;
                if (type != drafted.view.type) tensor.view.type = type;
            };
            for (Value& result : results) replace(result.tensor);
            for (Work& work : works_) {
                std::ranges::for_each(work.inputs, replace);
                replace(work.output);
            }
        }
        for (Work& work : works_) {
            work.op.inputs.clear();
            lowering.emit(std::move(work.op), work.inputs, work.output, work.weights);
        }
    }

private:
    struct Work {
        KernelDesc op;
        std::vector<TensorRef> inputs;
        TensorRef output;
        std::shared_ptr<const Weights> weights;
    };

    void submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                const std::shared_ptr<const Weights>& weights) override {
        works_.push_back({std::move(op), inputs, output, weights});
    }

    ElementType type_written_by(const KernelDesc& op) const {
        // These two read their own output as they go.
        if (op.kind() == OpKind::scan || op.kind() == OpKind::scatter) return ElementType::f32;
        // What only moves elements rounds nothing, and keeps them in the 16 bits that they came in.
        if (op.kind() == OpKind::copy || op.kind() == OpKind::gather)
            return op.inputs[0].type == type_of(node_.promise.contract.store) ? op.inputs[0].type : ElementType::f32;
        if (!node_.operation->rounds_output()) return ElementType::f32;
        KernelDesc emulated = op;
        emulated.promise = node_.promise;
        emulated.promise.narrowest = true;
        return type_of(final_store(emulated));
    }

    ElementType narrowest_type(const TensorRef& tensor) const {
        std::optional<ElementType> type;
        for (const Work& work : works_) {
            if (std::ranges::count(work.inputs, tensor.storage, &TensorRef::storage) != 0) return tensor.view.type;
            if (work.output.storage != tensor.storage) continue;
            const ElementType written = type_written_by(work.op);
            type = type.value_or(written) == written ? written : ElementType::f32;
        }
        return type && tensor.view.type == ElementType::f32 ? *type : tensor.view.type;
    }

    const Node& node_;
    std::vector<TensorRef> tensors_;
    std::vector<Work> works_;
};

}  // namespace

std::vector<bool> choose_half_nodes(Graph& graph) {
    std::vector<bool> stays_wide(graph.nodes.size());
    // An angle grows with its position, and past 2,048 a half would be off by up to a radian.
    std::vector<bool> makes_angles(graph.nodes.size());
    std::vector<bool> is_half(graph.nodes.size());
    for (const GraphPort& output : graph.outputs) stays_wide[graph.producers[output.value]] = true;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        Node& node = graph.nodes[id];
        if (!node.operation || node.as<ShapeOf>() != nullptr) continue;
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            const NodeId producer = graph.producers[node.inputs[i]];
            if (makes_angles[id] || is_rotation_table(node, i)) makes_angles[producer] = true;
            if (makes_angles[producer] || (stays_wide[id] && node.operation->only_moves_data()))
                stays_wide[producer] = true;
        }
        if (stays_wide[id] || node.is_constant || node.operation->writes_state() || !has_narrow_store(node)) continue;
        // Its steps cannot be held back, since it reads their results or draws from the request.
        if (node.operation->finds_own_shapes() || node.operation->is_random()) continue;
        is_half[id] = !node.promise.audited;
        node.promise.narrowest = node.promise.narrowest || node.promise.audited;
    }
    return is_half;
}

Values lower_in_halves(const Node& node, const Values& inputs, Lowering& lowering) {
    Draft draft(node);
    Values results = lower_node(node, inputs, draft);
    in_context([&] { return describe(node); }, [&] { draft.pass_on(lowering, results); });
    return results;
}

}  // namespace keel
