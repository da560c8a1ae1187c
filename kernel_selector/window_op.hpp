// The ops that make each output from a window of their input. An image is a view [B, D, H, W, C], in any layout.
//
// convolution  an image, then packed weights or filters [K, N] -> an image of N channels, with an epilogue
//              K counts the taps in order, and within each tap the channels of one group.
//              KernelDesc::matmul says which of the two is constant. Quantised activations are grouped within a pixel.
// pooling      an image -> an image of the same channels
// resample     data [...] at index 0 of the axis in KernelDesc::gather, i32 indices [..., T], f32 weights [..., T] ->
// [...]
//              Each output is the weighted sum of T elements. An index outside the axis stands for padding.
#pragma once

#include <array>
#include <cstdint>

#include "base/view.hpp"

namespace keel {

inline constexpr std::size_t image_axes = 3;

/// Tap t of output o reads input o * stride + t * dilation - pad_begin. Transposed, the input and the output swap.
struct WindowAxis {
    std::int64_t taps = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t pad_begin = 0;
    std::int64_t pad_end = 0;

    /// From the first tap to the last, both counted.
    std::int64_t span() const { return (taps - 1) * dilation + 1; }

    bool operator==(const WindowAxis&) const = default;
};

/// A window that holds only padding gives the lowest float as its maximum, and 0 otherwise.
enum class Pooling {
    maximum,           ///< NaN is the largest
    index_of_maximum,  ///< the first wins a tie
    mean,
    mean_with_pads,  ///< taps outside the image count as zeros
};

struct WindowParams {
    std::array<WindowAxis, image_axes> axes;  ///< D, H, W
    std::int64_t groups = 1;
    bool is_transposed = false;
    Pooling pooling = Pooling::maximum;
    Shape index_strides;  ///< what a step along each axis of the image adds to an index

    std::int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

    bool operator==(const WindowParams&) const = default;
};

}  // namespace keel
