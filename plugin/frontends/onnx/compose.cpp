#include "frontends/onnx/compose.hpp"

#include <numeric>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "ops/concat/concat.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/gather/gather.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/shape/range.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/slice/slices.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

ValueId one_op(Call& call, ScalarOp op, ValueIds operands, ElementType type) {
    Expression expression;
    std::vector<int> arguments;
    for (const ValueId operand : operands)
        arguments.push_back(expression.operand(static_cast<int>(arguments.size()), call.type(operand)));
    expression.apply(op, std::move(arguments), type);
    return call.add(std::make_shared<Elementwise>(std::move(expression)), std::move(operands));
}

}  // namespace

ValueId number(Call& call, ElementType type, double value) {
    // Beside f16 it stays an f32, since Keel computes in that.
    return call.constant(filled(type, {}, value), type);
}

ValueId number_like(Call& call, ValueId other, double value) {
    return number(call, call.type(other), value);
}

ValueId list(Call& call, const Shape& values) {
    return call.constant(TensorRef::from_integers(ElementType::i64, {std::ssize(values)}, values));
}

ValueId float_list(Call& call, const std::vector<float>& values) {
    const TensorRef tensor = TensorRef::on_host(ElementType::f32, {std::ssize(values)});
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
        store_float(ElementType::f32, tensor.writable(), i, values[i]);
    return call.constant(tensor);
}

ValueId index(Call& call, std::int64_t value) {
    return call.constant(TensorRef::from_integers(ElementType::i64, {}, {value}));
}

ValueId apply(Call& call, ScalarOp op, ValueIds operands) {
    const ElementType type = call.type(operands[op == ScalarOp::select ? 1 : 0]);
    if (const ElementType last = call.type(operands.back()); storage_type(last) != storage_type(type))
        refuse("it joins {} with {}", to_string(type), to_string(last));
    const bool compares = op >= ScalarOp::equal && op <= ScalarOp::greater_equal;
    return one_op(call, op, std::move(operands), compares ? ElementType::boolean : type);
}

ValueId apply(Call& call, ScalarOp op, ValueId first, double second) {
    return apply(call, op, {first, number_like(call, first, second)});
}

ValueId cast(Call& call, ValueId value, ElementType type) {
    if (call.type(value) == type) return value;
    if (is_weight_only(type)) refuse("Keel does not convert to {}", to_string(type));
    return one_op(call, ScalarOp::convert, {value}, type);
}

ValueId reshape(Call& call, ValueId value, const Shape& pattern) {
    return call.add(call.shared<Reshape>(true), {value, list(call, pattern)});
}

ValueId reshape_to(Call& call, ValueId value, ValueId sizes) {
    return call.add(call.shared<Reshape>(false), {value, sizes});
}

ValueId broadcast_to(Call& call, ValueId value, ValueId sizes) {
    return call.add(call.shared<Broadcast>(BroadcastMode::numpy), {value, sizes});
}

ValueId transpose(Call& call, ValueId value, const Shape& order) {
    return call.add(call.shared<Transpose>(), {value, list(call, order)});
}

ValueId unsqueeze(Call& call, ValueId value, const Shape& axes) {
    return call.add(call.shared<Unsqueeze>(), {value, list(call, axes)});
}

ValueId squeeze(Call& call, ValueId value, const Shape& axes) {
    return call.add(call.shared<Squeeze>(true), {value, list(call, axes)});
}

ValueId along_channels(Call& call, ValueId vector, std::size_t rank) {
    if (rank < 2) refuse("a tensor of rank {} has no axis of channels", rank);
    Shape pattern(rank, 1);
    pattern[1] = -1;
    return reshape(call, vector, pattern);
}

ValueId slice(Call& call, ValueId value, std::int64_t axis, std::int64_t start, std::int64_t end, std::int64_t step) {
    return call.add(call.shared<Slice>(),
                    {value, list(call, {start}), list(call, {end}), list(call, {step}), list(call, {axis})});
}

ValueId concat(Call& call, const ValueIds& parts, std::int64_t axis) {
    return call.add(call.shared<Concat>(axis), parts);
}

ValueId gather(Call& call, ValueId data, ValueId indices, std::int64_t axis) {
    return call.add(call.shared<Gather>(0, false), {data, indices, index(call, axis)});
}

ValueId shape_of(Call& call, ValueId value) {
    return call.add(call.shared<ShapeOf>(ElementType::i64), {value});
}

ValueId size_of(Call& call, ValueId value, std::int64_t axis) {
    return gather(call, shape_of(call, value), index(call, axis), 0);
}

ValueId count_up_to(Call& call, ValueId count) {
    return call.add(call.shared<Range>(ElementType::i64), {index(call, 0), count, index(call, 1)});
}

ValueId reduce(Call& call, Reduction reduction, ValueId value, const Shape& axes, bool keeps_axes) {
    return call.add(call.shared<Reduce>(reduction, keeps_axes), {value, list(call, axes)});
}

ValueId matmul(Call& call, ValueId left, ValueId right, bool transpose_left, bool transpose_right) {
    auto product = std::make_shared<MatMul>();
    product->transpose_left = transpose_left;
    product->transpose_right = transpose_right;
    return call.add(product, {left, right});
}

Shape axes_from(const Call& call, ValueId value, std::int64_t first) {
    if (first == -1 && !call.value(value).known_shape) return {-1};
    const std::size_t rank = call.rank(value);
    Shape axes(rank - normalise_axis(first, rank));
    std::iota(axes.begin(), axes.end(), static_cast<std::int64_t>(rank - axes.size()));
    return axes;
}

ValueId all_axes(Call& call, ValueId value) {
    return count_up_to(call, size_of(call, shape_of(call, value), 0));
}

ValueId list_argument(Call& call, const std::string& attribute, std::size_t input) {
    return call.has(attribute) ? list(call, call.integers(attribute)) : call.integer_input(input);
}

}  // namespace keel::onnx
