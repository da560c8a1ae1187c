#include "ops/opaque.hpp"

#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "ops/attention/attention.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Passes match on the class of an operation, and none knows this one.
class Opaque : public Operation {
public:
    explicit Opaque(OperationPtr inner) : inner_(std::move(inner)) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return inner_->output_type(output, inputs);
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override { return inner_->output_shapes(inputs); }
    bool reads_on_host(std::size_t input) const override { return inner_->reads_on_host(input); }
    bool finds_own_shapes() const override { return inner_->finds_own_shapes(); }
    bool is_random() const override { return inner_->is_random(); }
    bool only_moves_data() const override { return inner_->only_moves_data(); }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        inner_->lower(lowering, inputs, outputs);
        for (const Value& output : outputs) {
            if (output.type == f64 && output.tensor.view.type != f64) refuse("Keel cannot compute it in f64");
        }
    }

private:
    OperationPtr inner_;
};

class Unbroadcast : public Opaque {
public:
    using Opaque::Opaque;

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        for (const Value& input : inputs) {
            if (!shapes_agree(inputs[0].shape(), input.shape()))
                refuse("it does not broadcast, and shapes {} and {} differ", shape_text(inputs[0].shape()),
                       shape_text(input.shape()));
        }
        return Opaque::output_shapes(inputs);
    }
};

/// Two products around a softmax, since the attention op holds its scores in f32.
class AttentionInSteps : public Opaque {
public:
    AttentionInSteps(OperationPtr attention, bool is_causal) : Opaque(std::move(attention)), is_causal_(is_causal) {}

    bool reads_on_host(std::size_t /*input*/) const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef& keys = inputs[key].tensor;
        const std::int64_t length = keys.view.inner_size(1);
        Shape shape = outputs[0].shape();
        shape.back() = length;
        TensorRef scores =
            product(lowering, inputs[query].tensor, keys.viewed(keys.view.with_last_axes_swapped()), shape);
        scores = masked(lowering, scaled(lowering, scores, inputs), inputs);
        const std::size_t last = shape.size() - 1;
        if (inputs.size() > sinks) {
            ++shape.back();
            const TensorRef wider = lowering.allocate(f64, shape);
            const TensorRef column = wider.viewed(wider.view.sliced(last, length, 1));
            lowering.copy(scores, wider.viewed(wider.view.sliced(last, 0, length)));
            lowering.copy(broadcast(inputs[sinks].tensor, column.view.sizes), column);
            scores = wider;
        }
        const TensorRef weights = softmax_in_steps(lowering, scores, last);
        outputs[0].tensor = product(lowering, weights.viewed(weights.view.sliced(last, 0, length)),
                                    inputs[value].tensor, outputs[0].shape());
    }

private:
    enum : std::size_t { query, key, value, mask, scale, sinks };

    static TensorRef product(Lowering& lowering, const TensorRef& left, const TensorRef& right, const Shape& shape) {
        const auto batched = [&](const TensorRef& matrices, std::int64_t rows, std::int64_t columns) {
            return broadcast(matrices, joined({sizes_between(shape, 0, shape.size() - 2), {rows, columns}}));
        };
        const std::int64_t depth = left.view.inner_size();
        TensorRef output = lowering.allocate(f64, shape);
        lowering.emit({.params = GemmParams{}},
                      {batched(left, output.view.inner_size(1), depth), batched(right, depth, shape.back())}, output);
        return output;
    }

    static TensorRef scaled(Lowering& lowering, const TensorRef& scores, const Values& inputs) {
        if (inputs.size() > scale) {
            if (inputs[scale].tensor.view.count() != 1)
                refuse("its scale has shape {}, and must be one number", shape_text(inputs[scale].shape()));
            return compute(lowering, multiply, scores, lowering.reshape(inputs[scale].tensor, {}));
        }
        return compute(lowering, divide, scores,
                       filled(f64, {}, std::sqrt(static_cast<double>(inputs[query].shape().back()))));
    }

    TensorRef masked(Lowering& lowering, const TensorRef& scores, const Values& inputs) const {
        if (!is_causal_ && inputs.size() <= mask) return scores;
        if (!is_causal_ && inputs[mask].type != ElementType::boolean)
            return compute(lowering, add, scores, inputs[mask].tensor);
        const std::vector<TensorRef> tensors = is_causal_
                                                   ? std::vector{scores, counting(scores.view.inner_size()),
                                                                 along_axis(counting(scores.view.inner_size(1)), 0, 2)}
                                                   : std::vector{scores, inputs[mask].tensor};
        Expression kept = operands_for(tensors);
        const int is_seen = is_causal_ ? kept.apply(less_equal, {1, 2}, ElementType::boolean) : 1;
        kept.apply(select, {is_seen, 0, add_literal(kept, f64, minus_infinity)});
        return compute(lowering, kept, tensors);
    }

    bool is_causal_;
};

}  // namespace

OperationPtr kept_wide(OperationPtr operation, const std::vector<ElementType>& input_types) {
    if (operation->reads_only_shapes() || !operation->bodies().empty()) return operation;
    const bool is_elementwise = dynamic_cast<const Elementwise*>(operation.get()) != nullptr;
    const auto is_wide = [&](ElementType type) { return type == f64 || (type == ElementType::u64 && is_elementwise); };
    Values inputs;
    bool has_wide_input = false;
    for (const ElementType type : input_types) {
        has_wide_input = has_wide_input || (is_wide(type) && !operation->reads_on_host(inputs.size()));
        inputs.push_back({type});
    }
    if (!has_wide_input && !is_wide(operation->output_type(0, inputs))) return operation;
    if (const auto* attention = dynamic_cast<const Attention*>(operation.get());
        attention != nullptr && input_types[0] == f64)
        return std::make_shared<AttentionInSteps>(operation, attention->params.is_causal);
    return std::make_shared<Opaque>(std::move(operation));
}

OperationPtr without_broadcast(OperationPtr operation) {
    return std::make_shared<Unbroadcast>(std::move(operation));
}

}  // namespace keel
