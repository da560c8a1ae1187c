#include "ops/detection/calculation.hpp"

#include <algorithm>
#include <cstring>

#include "base/elements.hpp"
#include "base/limits.hpp"

namespace keel {

Quantity Calculation::exact(const TensorRef& tensor) {
    operands_.push_back(tensor);
    return {this, expression_.operand(static_cast<int>(operands_.size()) - 1, storage_type(tensor.view.type))};
}

Quantity Calculation::operator()(const TensorRef& tensor) {
    const Quantity given = exact(tensor);
    return is_float(tensor.view.type) ? given : Quantity(this, expression_.apply(ScalarOp::convert, {given.term}));
}

int Calculation::term_of(Quantity quantity, ElementType type) {
    return quantity.owner != nullptr ? quantity.term : add_literal(expression_, type, quantity.value);
}

Quantity Calculation::apply(ScalarOp op, const std::vector<Quantity>& arguments) {
    ElementType type = ElementType::f32;
    for (std::size_t i = op == ScalarOp::select ? 1 : 0; i < arguments.size(); ++i) {
        if (arguments[i].owner != nullptr && type != ElementType::i64) type = expression_.terms[arguments[i].term].type;
    }
    std::vector<int> terms;
    for (const Quantity& argument : arguments) terms.push_back(term_of(argument, type));
    const bool is_truth = op >= ScalarOp::equal && op <= ScalarOp::logical_xor;
    return {this, expression_.apply(op, terms, is_truth ? ElementType::boolean : type)};
}

Shape Calculation::shape() const {
    Shape all;
    for (const TensorRef& operand : operands_) all = broadcast_shapes(all, operand.view.sizes);
    return all;
}

TensorRef Calculation::result(Quantity quantity, ElementType type) {
    TensorRef output = lowering_.allocate(type, shape());
    write(quantity, output);
    return output;
}

void Calculation::write(Quantity quantity, const TensorRef& target) {
    expression_.apply(ScalarOp::convert, {term_of(quantity, target.view.type)}, target.view.type);
    for (TensorRef& operand : operands_) operand = broadcast(operand, target.view.sizes);
    lowering_.emit({.params = ElementwiseParams{}, .expression = expression_}, operands_, target);
}

TensorRef Calculation::side_by_side(const std::vector<Quantity>& parts, ElementType type) {
    const Shape each = shape();
    Shape last_first(each.size());
    for (std::size_t axis = 0; axis < each.size(); ++axis)
        last_first[(axis + 1) % each.size()] = static_cast<std::int64_t>(axis);
    for (TensorRef& operand : operands_) operand.view = operand.view.broadcast_to(each).permuted(last_first);

    const Quantity place = (*this)(along_axis(float_counting(std::ssize(parts)), 0, each.size() + 1));
    Quantity chosen = parts[0];
    for (std::size_t i = 1; i < parts.size(); ++i) chosen = where(place >= static_cast<double>(i), parts[i], chosen);
    const TensorRef output = result(chosen, type);
    const Shape planes = joined({{std::ssize(parts) * each.back()}, sizes_between(each, 0, each.size() - 1)});
    return output.viewed(TensorView::dense(type, planes).with_axis_last(0));
}

Quantity apply(ScalarOp op, const std::vector<Quantity>& arguments) {
    const auto term = std::ranges::find_if(arguments, [](const Quantity& each) { return each.owner != nullptr; });
    return term->owner->apply(op, arguments);
}

TensorRef float_list(const std::vector<float>& values) {
    TensorRef list = TensorRef::on_host(ElementType::f32, {std::ssize(values)});
    if (!values.empty()) std::memcpy(list.writable(), values.data(), values.size() * sizeof(float));
    return list;
}

TensorRef float_counting(std::int64_t count) {
    limits::check_table_length(count);
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i);
    return float_list(values);
}

}  // namespace keel
