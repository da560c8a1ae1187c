// Shapes, and strided views of a buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "keel/element_type.hpp"

namespace keel {

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
    return (value + divisor - 1) / divisor;
}
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
    return ceil_div(value, step) * step;
}

/// Refuses a shape so large that its size in bits could overflow.
std::int64_t element_count(const Shape& shape);
/// The same, or dynamic where a size is.
std::int64_t product_of(const Shape& sizes);
bool is_static(const Shape& shape);
std::string shape_text(const Shape& shape);

/// NumPy's rule. Sizes may be dynamic.
Shape broadcast_shapes(const Shape& left, const Shape& right);

/// Where a tensor's elements lie in a buffer. Strides and the offset count elements, and a stride may be 0 or negative.
struct TensorView {
    ElementType type = ElementType::f32;
    Shape sizes;
    Shape strides;
    std::int64_t offset = 0;

    static TensorView dense(ElementType type, const Shape& sizes);

    std::size_t rank() const { return sizes.size(); }
    std::int64_t count() const { return element_count(sizes); }
    bool is_dense() const;

    /// The size or stride of an axis counted from the innermost, which is 0. Missing axes have size 1 and stride 0.
    std::int64_t inner_size(std::size_t axis = 0) const { return axis < rank() ? sizes[rank() - 1 - axis] : 1; }
    std::int64_t inner_stride(std::size_t axis = 0) const { return axis < rank() ? strides[rank() - 1 - axis] : 0; }

    /// The number of blocks, and the offset of one, where a block spans the last `inner_axes` axes.
    std::int64_t block_count(std::size_t inner_axes) const;
    std::int64_t block_offset(std::int64_t block, std::size_t inner_axes) const;

    TensorView broadcast_to(const Shape& target) const;
    TensorView permuted(const Shape& order) const;
    TensorView with_last_axes_swapped() const;
    TensorView with_axis_last(std::size_t axis) const;
    TensorView with_new_axis(std::size_t axis) const;
    TensorView without_axis(std::size_t axis) const;
    TensorView sliced(std::size_t axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) const;

    /// Nothing, where strides cannot express the new shape and a copy is needed.
    std::optional<TensorView> reshaped(const Shape& target) const;

    bool operator==(const TensorView&) const = default;
};

/// Joins the neighbouring axes that all views step through as one, and drops axes of size 1.
/// The views agree in all but their last `kept_axes` axes, which stay as they are.
void merge_axes(const std::vector<TensorView*>& views, std::size_t kept_axes);

}  // namespace keel
