#include "base/view.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

constexpr std::int64_t most_elements = std::int64_t{1} << 48;

Shape identity_order(std::size_t rank) {
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
}

void erase_axis(TensorView& view, std::size_t axis) {
    view.sizes.erase(view.sizes.begin() + static_cast<std::ptrdiff_t>(axis));
    view.strides.erase(view.strides.begin() + static_cast<std::ptrdiff_t>(axis));
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
    std::int64_t count = 1;
    bool empty = false;
    for (const std::int64_t size : shape) {
        if (size < 0) refuse("shape {} has a size that is negative or unknown", shape_text(shape));
        empty = empty || size == 0;
        if (__builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) || count > most_elements) {
            refuse("shape {} is too large", shape_text(shape));
        }
    }
    return empty ? 0 : count;
}

std::int64_t product_of(const Shape& sizes) {
    return is_static(sizes) ? element_count(sizes) : dynamic_dim;
}

bool is_static(const Shape& shape) {
    return std::ranges::find(shape, dynamic_dim) == shape.end();
}

std::string shape_text(const Shape& shape) {
    std::vector<std::string> sizes;
    for (const std::int64_t size : shape) sizes.push_back(size == dynamic_dim ? "?" : std::to_string(size));
    return "[" + join(sizes, ",") + "]";
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
    Shape result(std::max(left.size(), right.size()));
    for (std::size_t back = 1; back <= result.size(); ++back) {
        const std::int64_t a = back <= left.size() ? left[left.size() - back] : 1;
        const std::int64_t b = back <= right.size() ? right[right.size() - back] : 1;
        if (a != b && a != 1 && b != 1 && a != dynamic_dim && b != dynamic_dim) {
            refuse("shapes {} and {} do not broadcast", shape_text(left), shape_text(right));
        }
        result[result.size() - back] = a == 1 || (a == dynamic_dim && b != 1) ? b : a;
    }
    return result;
}

TensorView TensorView::dense(ElementType type, const Shape& sizes) {
    element_count(sizes);
    TensorView view{type, sizes, Shape(sizes.size())};
    std::int64_t stride = 1;
    for (std::size_t axis = sizes.size(); axis-- > 0;) {
        view.strides[axis] = stride;
        stride *= sizes[axis];
    }
    return view;
}

bool TensorView::is_dense() const {
    std::int64_t stride = 1;
    for (std::size_t axis = rank(); axis-- > 0;) {
        if (sizes[axis] != 1 && strides[axis] != stride) return count() == 0;
        stride *= sizes[axis];
    }
    return true;
}

std::int64_t TensorView::block_count(std::size_t inner_axes) const {
    std::int64_t blocks = 1;
    for (std::size_t axis = inner_axes; axis < rank(); ++axis) blocks *= inner_size(axis);
    return blocks;
}

std::int64_t TensorView::block_offset(std::int64_t block, std::size_t inner_axes) const {
    std::int64_t result = offset;
    for (std::size_t axis = inner_axes; block > 0; ++axis) {
        result += block % inner_size(axis) * inner_stride(axis);
        block /= inner_size(axis);
    }
    return result;
}

TensorView TensorView::broadcast_to(const Shape& target) const {
    if (broadcast_shapes(sizes, target) != target) {
        refuse("shape {} does not broadcast to {}", shape_text(sizes), shape_text(target));
    }
    TensorView view{type, target, Shape(target.size()), offset};
    for (std::size_t axis = 0; axis < rank(); ++axis) {
        view.strides[target.size() - 1 - axis] = inner_size(axis) == 1 ? 0 : inner_stride(axis);
    }
    return view;
}

TensorView TensorView::permuted(const Shape& order) const {
    TensorView view = *this;
    for (std::size_t axis = 0; axis < rank(); ++axis) {
        view.sizes[axis] = sizes[order[axis]];
        view.strides[axis] = strides[order[axis]];
    }
    return view;
}

TensorView TensorView::with_last_axes_swapped() const {
    return with_axis_last(rank() - 2);
}

TensorView TensorView::with_axis_last(std::size_t axis) const {
    Shape order = identity_order(rank());
    const auto moved = order.begin() + static_cast<std::ptrdiff_t>(axis);
    std::rotate(moved, moved + 1, order.end());
    return permuted(order);
}

TensorView TensorView::with_new_axis(std::size_t axis) const {
    TensorView view = *this;
    view.sizes.insert(view.sizes.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    view.strides.insert(view.strides.begin() + static_cast<std::ptrdiff_t>(axis), 0);
    return view;
}

TensorView TensorView::without_axis(std::size_t axis) const {
    TensorView view = *this;
    erase_axis(view, axis);
    return view;
}

TensorView TensorView::sliced(std::size_t axis, std::int64_t start, std::int64_t length, std::int64_t step) const {
    TensorView view = *this;
    if (length > 0) view.offset += start * strides[axis];
    if (length > 1) view.strides[axis] *= step;
    view.sizes[axis] = length;
    return view;
}

std::optional<TensorView> TensorView::reshaped(const Shape& target) const {
    TensorView view = dense(type, target);
    view.offset = offset;
    if (is_dense()) return view;

    // Each run of evenly spaced elements must split into whole axes of the target.
    TensorView runs = *this;
    merge_axes({&runs}, 0);
    std::size_t run = 0;
    std::int64_t used = 1;
    for (std::size_t axis = target.size(); axis-- > 0;) {
        view.strides[axis] = runs.inner_stride(run) * used;
        used *= target[axis];
        if (runs.inner_size(run) % used != 0) return std::nullopt;
        if (used == runs.inner_size(run)) {
            ++run;
            used = 1;
        }
    }
    return view;
}

void merge_axes(const std::vector<TensorView*>& views, std::size_t kept_axes) {
    const TensorView& first = *views.front();
    for (std::size_t axis = first.rank() - std::min(kept_axes, first.rank()); axis-- > 0;) {
        const bool has_inner = axis + 1 + kept_axes < first.rank();
        const auto continues = [&](const TensorView* view) {
            return view->strides[axis] == view->strides[axis + 1] * view->sizes[axis + 1];
        };
        if (first.sizes[axis] != 1 && !(has_inner && std::ranges::all_of(views, continues))) continue;
        for (TensorView* view : views) {
            if (has_inner) view->sizes[axis + 1] *= view->sizes[axis];
            erase_axis(*view, axis);
        }
    }
}

}  // namespace keel
