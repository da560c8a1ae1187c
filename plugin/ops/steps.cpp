#include "ops/steps.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/doubles.hpp"
#include "base/limits.hpp"

namespace keel {

Expression operands_for(const std::vector<TensorRef>& tensors) {
    Expression expression;
    for (int i = 0; i < std::ssize(tensors); ++i) expression.operand(i, storage_type(tensors[i].view.type));
    return expression;
}

int add_literal(Expression& expression, ElementType type, double value) {
    const std::int64_t bits = type == ElementType::f64 ? std::bit_cast<std::int64_t>(value) : 0;
    return expression.add({.op = ScalarOp::literal,
                           .type = type,
                           .integer = is_integer(type) ? double_to_integer(type, value) : bits,
                           .real = static_cast<float>(value)});
}

TensorRef compute(Lowering& lowering, Expression expression, std::vector<TensorRef> operands) {
    for (Term& term : expression.terms) {
        const bool is_computed = !term.arguments.empty() && term.op != ScalarOp::convert;
        if (is_computed && term.type == ElementType::f32 && operands[0].view.type == ElementType::f64)
            term.type = ElementType::f64;
    }
    Shape shape;
    for (const TensorRef& operand : operands) shape = broadcast_shapes(shape, operand.view.sizes);
    for (TensorRef& operand : operands) operand = broadcast(operand, shape);
    TensorRef output = lowering.allocate(storage_type(expression.terms.back().type), shape);
    lowering.emit({.params = ElementwiseParams{}, .expression = expression}, operands, output);
    return output;
}

TensorRef compute(Lowering& lowering, ScalarOp op, const TensorRef& first, const TensorRef& second) {
    Expression expression = operands_for({first, second});
    expression.apply(op, {0, 1}, expression.terms[0].type);
    return compute(lowering, expression, {first, second});
}

AxesLast::AxesLast(const Shape& shape, const Shape& axes) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (std::ranges::count(axes, axis) != 0) continue;
        order.push_back(axis);
        kept.push_back(shape[axis]);
    }
    order.insert(order.end(), axes.begin(), axes.end());
}

TensorRef reduce_along(Lowering& lowering, Reduction reduction, const TensorRef& tensor, const Shape& axes) {
    const auto [order, kept] = AxesLast(tensor.view.sizes, axes);
    Shape shape = tensor.view.sizes;
    for (const std::int64_t axis : axes) shape[axis] = 1;
    TensorRef output = lowering.allocate(storage_type(tensor.view.type), shape);
    lowering.emit({.params = ReduceParams{reduction}}, {tensor.viewed(tensor.view.permuted(order))},
                  output.viewed(TensorView::dense(output.view.type, kept)));
    return output;
}

TensorRef softmax_in_steps(Lowering& lowering, const TensorRef& tensor, std::size_t axis) {
    using enum ScalarOp;
    const ElementType type = storage_type(tensor.view.type);
    const Shape axes = {static_cast<std::int64_t>(axis)};
    std::vector<TensorRef> tensors = {tensor, reduce_along(lowering, Reduction::maximum, tensor, axes)};
    Expression shifted = operands_for(tensors);
    const int largest = shifted.apply(maximum, {1, add_literal(shifted, type, std::numeric_limits<double>::lowest())});
    shifted.apply(exp, {shifted.apply(subtract, {0, largest})});
    tensors[0] = compute(lowering, shifted, tensors);
    tensors[1] = reduce_along(lowering, Reduction::sum, tensors[0], axes);

    // The largest element alone gives 1, so only a row of zeros has a smaller sum.
    Expression share = operands_for(tensors);
    share.apply(divide, {0, share.apply(maximum, {1, add_literal(share, type, 1)})});
    return compute(lowering, share, tensors);
}

TensorRef centred_rows(Lowering& lowering, const TensorRef& rows) {
    return compute(lowering, ScalarOp::subtract, rows,
                   reduce_along(lowering, Reduction::mean, rows, {std::ssize(rows.view.sizes) - 1}));
}

TensorRef normalised_rows(Lowering& lowering, const TensorRef& rows, double epsilon, bool epsilon_inside_root) {
    using enum ScalarOp;
    if (rows.view.type != ElementType::f64) {
        TensorRef output = lowering.allocate(ElementType::f32, rows.view.sizes);
        lowering.emit(
            {.params = NormParams{.epsilon = static_cast<float>(epsilon), .epsilon_inside_root = epsilon_inside_root}},
            {rows}, output);
        return output;
    }
    const TensorRef centred = centred_rows(lowering, rows);
    const std::vector<TensorRef> tensors = {
        centred, reduce_along(lowering, Reduction::mean, compute(lowering, multiply, centred, centred),
                              {std::ssize(rows.view.sizes) - 1})};
    Expression normed = operands_for(tensors);
    const int small = add_literal(normed, ElementType::f64, epsilon);
    const int deviation = epsilon_inside_root ? normed.apply(sqrt, {normed.apply(add, {1, small})})
                                              : normed.apply(add, {normed.apply(sqrt, {1}), small});
    normed.apply(divide, {0, deviation});
    return compute(lowering, normed, tensors);
}

TensorRef gather_elements(Lowering& lowering, const TensorRef& data, std::size_t axis, const TensorRef& indices) {
    TensorView first = data.view;
    first.sizes = indices.view.sizes;
    first.strides[axis] = 0;
    TensorRef output = lowering.allocate(storage_type(first.type), first.sizes);
    lowering.emit({.params = GatherParams{.axis = {data.view.sizes[axis], data.view.strides[axis]}}},
                  {data.viewed(first), indices}, output);
    return output;
}

TensorRef take(Lowering& lowering, const TensorRef& data, std::size_t axis, const Shape& places) {
    Shape shape = data.view.sizes;
    shape[axis] = std::ssize(places);
    const TensorRef indices = TensorRef::from_integers(ElementType::i64, {shape[axis]}, places);
    return gather_elements(lowering, data, axis, broadcast(along_axis(indices, axis, shape.size()), shape));
}

TensorRef join_indices(Lowering& lowering, const TensorRef& tuples, const Shape& sizes) {
    const std::size_t last = tuples.view.rank() - 1;
    if (sizes.size() == 1) return tuples;
    if (sizes.empty()) return filled(ElementType::i64, joined({sizes_between(tuples.view.sizes, 0, last), {1}}), 0);

    // Looking each index up in a table of its multiples checks it against its own axis.
    const Shape strides = TensorView::dense(ElementType::i64, sizes).strides;
    TensorRef total;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
        const TensorRef table = along_axis(counting(sizes[axis], strides[axis]), last, last + 1);
        const TensorRef indices = tuples.viewed(tuples.view.sliced(last, static_cast<std::int64_t>(axis), 1));
        const TensorRef part = gather_elements(lowering, table, last, indices);
        total = axis == 0 ? part : compute(lowering, ScalarOp::add, total, part);
    }
    return total;
}

TensorRef filled(ElementType type, const Shape& shape, double value) {
    const TensorRef scalar = TensorRef::on_host(storage_type(type), {});
    store_double(scalar.view.type, scalar.writable(), 0, value);
    return broadcast(scalar, shape);
}

TensorRef counting(std::int64_t count, std::int64_t step) {
    limits::check_table_length(count);
    TensorRef numbers = TensorRef::on_host(ElementType::i64, {count});
    for (std::int64_t i = 0; i < count; ++i) store_integer(ElementType::i64, numbers.writable(), i, i * step);
    return numbers;
}

TensorRef broadcast(const TensorRef& tensor, const Shape& shape) {
    return tensor.viewed(tensor.view.broadcast_to(shape));
}

TensorRef along_axis(const TensorRef& vector, std::size_t axis, std::size_t rank) {
    TensorView view{vector.view.type, Shape(rank, 1), Shape(rank, 0), vector.view.offset};
    view.sizes[axis] = vector.view.inner_size();
    view.strides[axis] = vector.view.inner_stride();
    return vector.viewed(view);
}

bool shapes_agree(const Shape& first, const Shape& second) {
    return std::ranges::equal(first, second, [](auto a, auto b) { return common_size(a, b).has_value(); });
}

Shape sizes_between(const Shape& shape, std::size_t first, std::size_t end) {
    return {shape.begin() + static_cast<std::ptrdiff_t>(first), shape.begin() + static_cast<std::ptrdiff_t>(end)};
}

Shape joined(std::initializer_list<Shape> shapes) {
    Shape all;
    for (const Shape& shape : shapes) all.insert(all.end(), shape.begin(), shape.end());
    return all;
}

}  // namespace keel
