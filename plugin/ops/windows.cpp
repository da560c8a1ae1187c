#include "ops/windows.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"

namespace keel {
namespace {

// This keeps every product of a size and an attribute inside 64 bits.
constexpr std::int64_t largest_size = std::int64_t{1} << 40;
// Fewer channels fill no vector.
constexpr std::int64_t least_channels_last = 8;

Shape channels_last_order(std::size_t rank) {
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return order;
}

}  // namespace

void WindowAttributes::require_image(const Shape& shape) const {
    if (shape.size() != rank() + 2)
        refuse("the input has shape {}, and a window of {} axes needs rank {}", shape_text(shape), rank(), rank() + 2);
    if (std::ranges::max(shape) > largest_size) refuse("shape {} is too large", shape_text(shape));
}

WindowAxis WindowAttributes::stated(std::size_t axis, std::int64_t taps) const {
    if (taps < 1 || taps > largest_attribute)
        refuse("the window has {} taps on axis {}, which is not from 1 to {}", taps, axis + 2, largest_attribute);
    WindowAxis result = axes_[axis];
    result.taps = taps;
    return result;
}

void WindowAttributes::share_padding(WindowAxis& axis, std::int64_t padding) const {
    padding = std::max<std::int64_t>(padding, 0);
    axis.pad_begin = auto_pad_ == AutoPad::same_upper ? padding / 2 : padding - padding / 2;
    axis.pad_end = padding - axis.pad_begin;
}

WindowAxis WindowAttributes::over(std::size_t axis, std::int64_t taps, std::int64_t size) const {
    WindowAxis result = stated(axis, taps);
    if (pads_itself())
        share_padding(result, (ceil_div(size, result.stride) - 1) * result.stride + result.span() - size);
    return result;
}

std::int64_t WindowAttributes::output_size(std::size_t axis, std::int64_t taps, std::int64_t size,
                                           Rounding rounding) const {
    if (taps == dynamic_dim || size == dynamic_dim) return dynamic_dim;
    if (size == 0 && pads_itself()) return 0;
    const WindowAxis window = over(axis, taps, size);
    const std::int64_t padded = size + window.pad_begin + window.pad_end;
    // Rounding up lets the last window reach past the padded input, even where that window is also the first.
    const std::int64_t overhang = rounding == Rounding::floor || padded == 0 ? 0 : window.stride - 1;
    if (padded + overhang < window.span())
        refuse("the window spans {} on axis {}, and the padded input only {}", window.span(), axis + 2, padded);
    const std::int64_t room = padded - window.span();
    const std::int64_t last = rounding == Rounding::floor ? room / window.stride : ceil_div(room, window.stride);
    const bool starts_past_input = last * window.stride >= size + window.pad_begin;
    return rounding == Rounding::ceil_torch && starts_past_input ? last : last + 1;
}

TensorView as_image(const TensorView& view) {
    TensorView image = view.with_axis_last(1);
    while (image.rank() < image_axes + 2) image = image.with_new_axis(1);
    return image;
}

bool keeps_channels_last(const Values& inputs, const Shape& shape) {
    if (shape.size() < 3 || shape[1] < least_channels_last) return false;
    std::int64_t with = 0;
    std::int64_t without = 0;
    for (const Value& input : inputs) {
        const TensorView& view = input.tensor.view;
        const bool is_image =
            view.rank() == shape.size() && view.count() > view.sizes[0] * view.sizes[1] && view.sizes[1] > 1;
        if (is_image) (view.strides[1] == 1 && !input.has_data() ? with : without) += view.count();
    }
    return with > 0 && with >= without;
}

TensorRef allocate_channels_last(Lowering& lowering, ElementType type, const Shape& shape) {
    const Shape order = channels_last_order(shape.size());
    const TensorRef tensor = lowering.allocate(type, TensorView::dense(type, shape).permuted(order).sizes);
    return tensor.viewed(tensor.view.permuted(inverse_order(order)));
}

}  // namespace keel
