#pragma once

#include "graph/operation.hpp"

namespace keel {

/// An operation that ends in an expression, whose operands are the last inputs of the node.
class Fusable : public Operation {
public:
    /// The same operation with another expression.
    virtual std::shared_ptr<Fusable> clone() const = 0;

    /// Whether an epilogue may follow, given the node's inputs and that the operands may broadcast the output.
    virtual bool takes_epilogue(const Values& inputs) const = 0;

    ElementType output_type(std::size_t /*output*/, const Values& inputs) const override;
    std::size_t own_inputs(std::size_t all) const { return all - static_cast<std::size_t>(expression.operand_count()); }

    Expression expression;

protected:
    Shape broadcast_with_operands(Shape shape, const Values& inputs) const;
    void append_operands(std::vector<TensorRef>& tensors, const Values& inputs, const Shape& shape) const;
};

class Elementwise : public Fusable {
public:
    explicit Elementwise(Expression computed) { expression = std::move(computed); }

    /// Just `op` on the inputs in order, which have the type of the result.
    Elementwise(ScalarOp op, ElementType type, int operands);

    std::shared_ptr<Fusable> clone() const override { return std::make_shared<Elementwise>(*this); }
    bool takes_epilogue(const Values& /*inputs*/) const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        return {broadcast_with_operands({}, inputs)};
    }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool lowers_like(const Operation& other) const override {
        const auto* elementwise = dynamic_cast<const Elementwise*>(&other);
        return elementwise != nullptr && elementwise->expression == expression;
    }

    /// Whether this is just `op` on the node's inputs in order.
    bool is(ScalarOp op) const;
};

}  // namespace keel
