#include "ops/elementwise/elementwise.hpp"

#include "ops/windows.hpp"

namespace keel {

ElementType Fusable::output_type(std::size_t /*output*/, const Values& inputs) const {
    return expression.terms.empty() ? inputs[0].type : expression.terms.back().type;
}

Shape Fusable::broadcast_with_operands(Shape shape, const Values& inputs) const {
    for (std::size_t i = own_inputs(inputs.size()); i < inputs.size(); ++i)
        shape = broadcast_shapes(shape, inputs[i].shape());
    return shape;
}

void Fusable::append_operands(std::vector<TensorRef>& tensors, const Values& inputs, const Shape& shape) const {
    for (std::size_t i = own_inputs(inputs.size()); i < inputs.size(); ++i) {
        tensors.push_back(inputs[i].tensor.viewed(inputs[i].tensor.view.broadcast_to(shape)));
    }
}

Elementwise::Elementwise(ScalarOp op, ElementType type, int operands) {
    std::vector<int> arguments;
    for (int i = 0; i < operands; ++i) arguments.push_back(expression.operand(i, type));
    expression.apply(op, std::move(arguments), type);
}

void Elementwise::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    std::vector<TensorRef> operands;
    append_operands(operands, inputs, outputs[0].shape());
    const bool is_image = keeps_channels_last(inputs, outputs[0].shape());
    TensorRef output = outputs[0].tensor =
        is_image ? allocate_channels_last(lowering, storage_type(outputs[0].type), outputs[0].shape())
                 : lowering.allocate_for(outputs[0]);
    if (is_image) {
        output.view = output.view.with_axis_last(1);
        for (TensorRef& operand : operands) operand.view = operand.view.with_axis_last(1);
    }
    lowering.emit({.params = ElementwiseParams{}, .expression = expression}, operands, output);
}

bool Elementwise::is(ScalarOp op) const {
    const Term& last = expression.terms.back();
    return last.op == op && last.arguments.size() + 1 == expression.terms.size() &&
           last.arguments.size() == static_cast<std::size_t>(expression.operand_count());
}

}  // namespace keel
