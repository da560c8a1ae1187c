// Element-wise operations whose inputs do not broadcast by the usual rule, so that no pass fuses them.
#pragma once

#include "base/errors.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/steps.hpp"

namespace keel {

/// A slope with one value for each channel lies along axis 1, not along the last.
class PRelu : public Operation {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        Values aligned = inputs;
        TensorView& slope = aligned[1].tensor.view;
        if (slope.rank() == 1 && inputs[0].rank() >= 2 && slope.sizes[0] == inputs[0].shape()[1]) {
            while (slope.rank() + 1 < inputs[0].rank()) slope = slope.with_new_axis(1);
        }
        Elementwise(ScalarOp::prelu, inputs[0].type, 2).lower(lowering, aligned, outputs);
    }
};

/// Its two parameters have one axis each, which must not become an axis of the output.
class Selu : public Operation {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        std::vector<TensorRef> tensors = {inputs[0].tensor};
        for (const Value& parameter : {inputs[1], inputs[2]}) {
            if (element_count(parameter.shape()) != 1)
                refuse("its parameters must be single numbers, and one has shape {}", shape_text(parameter.shape()));
            tensors.push_back(lowering.reshape(parameter.tensor, {}));
        }
        Expression scaled = operands_for(tensors);
        scaled.apply(ScalarOp::multiply, {scaled.apply(ScalarOp::elu, {0, 1}), 2});
        outputs[0].tensor = compute(lowering, scaled, tensors);
    }
};

/// The second input gives only its type.
class ConvertLike : public Operation {
public:
    explicit ConvertLike(ElementType type) : type_(type) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        Expression conversion = operands_for({inputs[0].tensor});
        conversion.apply(ScalarOp::convert, {0}, type_);
        outputs[0].tensor =
            inputs[0].type == type_ ? inputs[0].tensor : compute(lowering, conversion, {inputs[0].tensor});
    }

private:
    ElementType type_;
};

}  // namespace keel
