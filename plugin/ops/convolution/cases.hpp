// What the cases of convolutions and poolings share, and the convolution that the sweep times.
#pragma once

#include "ops/case.hpp"

namespace keel::check {

/// The same window along H and W.
constexpr WindowParams square_window(const WindowAxis& axis) {
    return {.axes = {WindowAxis{}, axis, axis}};
}

/// The shape of the output for an image, with partial windows left out.
Shape windowed(Shape image, const WindowParams& window);

struct ConvolutionSpec {
    Shape image;  ///< [B, D, H, W, C]
    std::int64_t columns = 1;
    WindowParams window;
    std::optional<WeightFormat> packed = WeightFormat{};  ///< without it, the filters are an f16 input
    Layout layout = Layout::padded;
    Promise promise;
};

Case random_convolution(std::string name, const ConvolutionSpec& spec);

/// A convolution that amounts to a matmul of M,N,K: 3 x 3 where 9 divides K, and otherwise 1 x 1.
ConvolutionSpec convolution_like(const Shape& product);

}  // namespace keel::check
