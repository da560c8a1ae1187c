// An image, then packed weights or filters [K, N] -> an image of N channels, with an epilogue.
// K counts the taps in order, and within each tap the channels of one group.
// Quantised activations are grouped within a pixel.
#pragma once

#include "kernel_selector/window.hpp"

namespace keel {

struct ConvolutionParams {
    WindowParams window;

    /// Of the image and of the filters. Constants are never narrowed.
    bool left_is_constant = false;
    bool right_is_constant = false;

    bool operator==(const ConvolutionParams&) const = default;
};

}  // namespace keel
