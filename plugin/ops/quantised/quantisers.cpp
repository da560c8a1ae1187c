#include "ops/quantised/quantisers.hpp"

#include <algorithm>
#include <numeric>

namespace keel {

using enum ScalarOp;

Quantise::Quantise(ElementType codes, ElementType zero) : Elementwise({}) {
    const int quotient = expression.apply(divide, {expression.operand(0), expression.operand(1)});
    const int shift = expression.apply(convert, {expression.operand(2, zero)});
    expression.apply(convert, {expression.apply(add, {expression.apply(round_even, {quotient}), shift})}, codes);
}

OperationPtr dequantise(ElementType codes, ElementType zero, ElementType result) {
    Expression expression;
    const int code = expression.apply(convert, {expression.operand(0, codes)});
    const int scale = expression.operand(1);
    const int shift = expression.apply(convert, {expression.operand(2, zero)});
    expression.apply(multiply, {expression.apply(subtract, {code, shift}), scale}, result);
    return std::make_shared<Elementwise>(expression);
}

void CodeRange::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    // Any order will do, and that of the memory needs no copy.
    const TensorRef& input = inputs[0].tensor;
    Shape order(input.view.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return input.view.strides[axis]; });
    const TensorRef elements = lowering.reshape(input.viewed(input.view.permuted(order)), {input.view.count()});

    const TensorRef pair = lowering.allocate(ElementType::f32, {2});
    lowering.emit({.params = CodeRangeParams{}}, {elements}, pair);
    for (std::int64_t i = 0; i < 2; ++i) outputs[i].tensor = pair.viewed(pair.view.sliced(0, i, 1).without_axis(0));
}

}  // namespace keel
