#pragma once

#include "ops/elementwise/elementwise.hpp"

namespace keel {

/// A convolution or a matmul of 8-bit codes, with exact sums. The inputs are the left operand and its one zero point.
/// Without `weights`, the right operand follows, and its zero points, which broadcast to it.
class IntegerProduct : public Fusable {
public:
    /// `product` is the Convolution or the MatMul that it stands for, with no weights and no epilogue.
    explicit IntegerProduct(OperationPtr product) : form(std::move(product)) {}

    std::shared_ptr<Fusable> clone() const override { return std::make_shared<IntegerProduct>(*this); }
    bool takes_epilogue(const Values& /*inputs*/) const override { return is_float(type); }
    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return expression.terms.empty() ? type : Fusable::output_type(output, inputs);
    }
    const Weights* packed_weights() const override { return weights.get(); }
    bool sums_products() const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    OperationPtr form;
    std::shared_ptr<const Weights> weights;
    Shape weights_shape;

    /// i32 for the sums themselves, or with `weights` a float type, for the sums times the scales of their columns.
    ElementType type = ElementType::i32;

private:
    Values operands_of_form(const Values& inputs) const;
    TensorRef multiply(Lowering& lowering, const Values& inputs, const Shape& shape, ElementType stored,
                       const Expression& epilogue) const;
    TensorRef multiply_batches(Lowering& lowering, const Values& inputs, const Shape& shape) const;
};

}  // namespace keel
