#include "ops/pooling/pooling.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace keel {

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

Shape Pool::index_strides(const TensorView& input) const {
    TensorView indices = TensorView::dense(params_.index_type, input.sizes);
    std::fill_n(indices.strides.begin(), normalise_axis(params_.index_axis, input.rank()), 0);
    return as_image(indices).strides;
}

void Pool::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& input = inputs[0].tensor;
    PoolingParams params{.pooling = params_.pooling};
    WindowParams& window = params.window;
    for (std::size_t i = 0; i < window_.rank(); ++i)
        window.axes[image_axes - window_.rank() + i] = window_.over(i, params_.taps[i], input.view.sizes[i + 2]);
    // As in OpenVINO, what a rounded-up window reaches past the input counts as padding only where there are pads.
    const auto is_padded = [](const WindowAxis& axis) { return axis.pad_begin + axis.pad_end > 0; };
    if (params_.pooling == Pooling::mean_with_pads && std::ranges::none_of(window.axes, is_padded))
        params.pooling = Pooling::mean;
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
