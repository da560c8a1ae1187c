// The window that a convolution or a pooling slides over an image, which is a view [B, D, H, W, C] in any layout.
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

struct WindowParams {
    std::array<WindowAxis, image_axes> axes;  ///< D, H, W
    std::int64_t groups = 1;
    bool is_transposed = false;

    std::int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

    bool operator==(const WindowParams&) const = default;
};

}  // namespace keel
