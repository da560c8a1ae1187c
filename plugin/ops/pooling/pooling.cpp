#include "ops/pooling/pooling.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// The image with zeros in the place of the window's pads, which the window then has no more.
TensorRef with_pads_written(Lowering& lowering, const TensorRef& image, WindowParams& window) {
    Shape shape = image.view.sizes;
    const auto axis_of = [&](std::size_t axis) -> WindowAxis& { return window.axes[image_axes + axis - shape.size()]; };
    for (std::size_t axis = 2; axis < shape.size(); ++axis)
        shape[axis] += axis_of(axis).pad_begin + std::exchange(axis_of(axis).pad_end, 0);
    if (shape == image.view.sizes) return image;
    TensorRef padded = allocate_channels_last(lowering, storage_type(image.view.type), shape);
    lowering.copy(filled(padded.view.type, shape, 0), padded);
    TensorView middle = padded.view;
    for (std::size_t axis = 2; axis < shape.size(); ++axis)
        middle = middle.sliced(axis, std::exchange(axis_of(axis).pad_begin, 0), image.view.sizes[axis]);
    lowering.copy(image, padded.viewed(middle));
    return padded;
}

}  // namespace

Pool::Pool(WindowAttributes window, PoolAttributes params, bool with_indices)
    : gives_indices(with_indices), window_(std::move(window)), params_(std::move(params)) {
    normalise_axis(params_.index_axis, window_.rank() + 2);
    for (std::size_t i = 0; i < window_.rank(); ++i) {
        const WindowAxis axis = window_.stated(i, params_.taps[i]);
        if (axis.pad_begin < 0 || axis.pad_end < 0) refuse("axis {} has a negative pad", i + 2);
    }
}

std::vector<Shape> Pool::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    window_.require_image(shape);
    for (std::size_t i = 0; i < window_.rank(); ++i)
        shape[i + 2] = window_.output_size(i, params_.taps[i], shape[i + 2], params_.rounding);
    return std::vector(gives_indices ? 2 : 1, shape);
}

bool Pool::picks_elements() const {
    for (std::size_t i = 0; i < window_.rank(); ++i) {
        const WindowAxis axis = window_.stated(i, params_.taps[i]);
        const std::int64_t overhang = params_.rounding == Rounding::ceil ? axis.stride - 1 : 0;
        if (axis.dilation != 1 || std::max(axis.pad_begin, axis.pad_end + overhang) >= axis.taps) return false;
    }
    return params_.pooling == Pooling::maximum;
}

Shape Pool::index_strides(const TensorView& input) const {
    TensorView indices = TensorView::dense(params_.index_type, input.sizes);
    std::fill_n(indices.strides.begin(), normalise_axis(params_.index_axis, input.rank()), 0);
    return as_image(indices).strides;
}

void Pool::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    TensorRef input = inputs[0].tensor;
    PoolingParams params{.pooling = params_.pooling};
    WindowParams& window = params.window;
    for (std::size_t i = 0; i < window_.rank(); ++i)
        window.axes[image_axes - window_.rank() + i] = window_.over(i, params_.taps[i], input.view.sizes[i + 2]);
    const auto is_padded = [](const WindowAxis& axis) { return axis.pad_begin + axis.pad_end > 0; };
    if (params_.pooling == Pooling::mean_with_pads && params_.overhang != Overhang::counts) {
        if (params_.overhang == Overhang::left_out && params_.rounding != Rounding::floor)
            input = with_pads_written(lowering, input, window);
        if (std::ranges::none_of(window.axes, is_padded)) params.pooling = Pooling::mean;
    }
    const auto pool_into = [&](Value& output) {
        output.tensor = allocate_channels_last(lowering, storage_type(output.type), output.shape());
        lowering.emit({.params = params}, {as_image(input)}, as_image(output.tensor));
    };
    pool_into(outputs[0]);
    if (!gives_indices) return;
    params.pooling = Pooling::index_of_maximum;
    std::ranges::copy(index_strides(input.view), params.index_strides.begin());
    pool_into(outputs[1]);
}

}  // namespace keel
