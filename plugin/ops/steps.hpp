// The steps from which operations with no kernel of their own are put together. Each gives a new, dense tensor.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// An expression that starts with one operand for each tensor, so that tensor i is term i.
Expression operands_for(const std::vector<TensorRef>& tensors);

/// Adds a literal of any type, and gives its term. An integer rounds toward zero and saturates.
int add_literal(Expression& expression, ElementType type, double value);

/// The operands broadcast against each other. Where the first is f64, so is each float term but a conversion.
TensorRef compute(Lowering& lowering, Expression expression, std::vector<TensorRef> operands);

/// `op` on two tensors, in the type of the first.
TensorRef compute(Lowering& lowering, ScalarOp op, const TensorRef& first, const TensorRef& second);

/// The order that puts `axes` last, and the sizes of the others.
struct AxesLast {
    AxesLast(const Shape& shape, const Shape& axes);
    Shape order;
    Shape kept;
};

/// The axes stay, with size 1.
TensorRef reduce_along(Lowering& lowering, Reduction reduction, const TensorRef& tensor, const Shape& axes);

/// For f64, since the softmax op works in f32. A row that is all minus infinity gives zeros.
TensorRef softmax_in_steps(Lowering& lowering, const TensorRef& tensor, std::size_t axis);

/// Each row less its mean.
TensorRef centred_rows(Lowering& lowering, const TensorRef& rows);

/// Each row less its mean, and divided by its deviation.
TensorRef normalised_rows(Lowering& lowering, const TensorRef& rows, double epsilon, bool epsilon_inside_root);

/// For each index, the element at that place along `axis`. Indices have the rank of the data, and the result's shape.
TensorRef gather_elements(Lowering& lowering, const TensorRef& data, std::size_t axis, const TensorRef& indices);

/// The slices at these places along `axis`.
TensorRef take(Lowering& lowering, const TensorRef& data, std::size_t axis, const Shape& places);

/// From tuples of indices into axes of these sizes, on the last axis, to indices into those axes joined as one.
/// The last axis stays, with size 1. An index outside its own axis is an error.
TensorRef join_indices(Lowering& lowering, const TensorRef& tuples, const Shape& sizes);

/// One value on the host, seen in any shape. For integers, an infinity stands for the end of the type's range.
TensorRef filled(ElementType type, const Shape& shape, double value);

/// 0, step, 2 * step and so on, as i64 on the host.
TensorRef counting(std::int64_t count, std::int64_t step = 1);

TensorRef broadcast(const TensorRef& tensor, const Shape& shape);

/// A vector as a view that lies along `axis` of a tensor of `rank` axes.
TensorRef along_axis(const TensorRef& vector, std::size_t axis, std::size_t rank);

/// Whether two shapes could be the same. Sizes may be dynamic.
bool shapes_agree(const Shape& first, const Shape& second);

/// The sizes of the axes from `first` up to `end`.
Shape sizes_between(const Shape& shape, std::size_t first, std::size_t end);
Shape joined(std::initializer_list<Shape> shapes);

}  // namespace keel
