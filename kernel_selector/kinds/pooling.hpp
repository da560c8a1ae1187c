// An image -> an image of the same channels.
#pragma once

#include "kernel_selector/window.hpp"

namespace keel {

/// A window that holds only padding gives the lowest float as its maximum, and 0 otherwise.
enum class Pooling {
    maximum,           ///< NaN is the largest
    index_of_maximum,  ///< the first wins a tie
    mean,
    mean_with_pads,  ///< taps outside the image count as zeros
};

struct PoolingParams {
    WindowParams window;
    Pooling pooling = Pooling::maximum;

    /// What a step along each axis of the image adds to an index.
    std::array<std::int64_t, image_axes + 2> index_strides = {};

    bool operator==(const PoolingParams&) const = default;
};

}  // namespace keel
