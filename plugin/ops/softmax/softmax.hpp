#pragma once

#include "ops/steps.hpp"

namespace keel {

/// The mask and the sinks follow its input, each where `params` has one.
class Softmax : public Operation {
public:
    explicit Softmax(std::int64_t along, const SoftmaxParams& given = {}) : axis(along), params(given) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape shape =
            params.has_mask ? broadcast_shapes(inputs[0].shape(), inputs[1].shape()) : inputs[0].shape();
        normalise_axis(axis, shape.size());
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        if (outputs[0].type == ElementType::f64) {
            outputs[0].tensor = softmax_in_steps(lowering, inputs[0].tensor, normalise_axis(axis, shape.size()));
            return;
        }
        const auto as_rows = [&](const TensorRef& tensor) {
            return tensor.viewed(tensor.view.broadcast_to(shape).with_axis_last(normalise_axis(axis, shape.size())));
        };
        std::vector<TensorRef> tensors;
        for (const Value& input : inputs) tensors.push_back(as_rows(input.tensor));
        if (params.has_sinks) tensors.back().view.sizes.back() = 1;
        outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.emit({.params = params}, tensors, as_rows(outputs[0].tensor));
    }

    std::int64_t axis;
    SoftmaxParams params;
};

class LogSoftmax : public Operation {
public:
    explicit LogSoftmax(std::int64_t axis) : axis_(axis) {}

    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        normalise_axis(axis_, inputs[0].rank());
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        using enum ScalarOp;
        const Shape axes = normalise_axes({axis_}, inputs[0].rank());
        std::vector<TensorRef> tensors = {inputs[0].tensor,
                                          reduce_along(lowering, Reduction::maximum, inputs[0].tensor, axes)};
        Expression shifted = operands_for(tensors);
        shifted.apply(exp, {shifted.apply(subtract, {0, 1})});
        tensors.push_back(reduce_along(lowering, Reduction::sum, compute(lowering, shifted, tensors), axes));

        Expression logarithm = operands_for(tensors);
        logarithm.apply(subtract, {logarithm.apply(subtract, {0, 1}), logarithm.apply(log, {2})});
        outputs[0].tensor = compute(lowering, logarithm, tensors);
    }

private:
    std::int64_t axis_;
};

}  // namespace keel
