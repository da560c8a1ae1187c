#pragma once

#include "ops/windows.hpp"

namespace keel {

struct DeformableAttributes {
    std::int64_t groups = 1;
    std::int64_t offset_groups = 1;

    /// Whether a tap up to a pixel outside the image blends with zeros. Otherwise one before the first pixel is 0, and
    /// one past the last takes that pixel.
    bool pads_with_zeros = true;
};

/// The inputs are an image [N, C, H, W], the y and x by which each tap moves [N, offset groups * taps * 2, Ho, Wo], the
/// filters, and maybe a factor for each tap [N, offset groups * taps, Ho, Wo].
OperationPtr make_deformable_convolution(const WindowAttributes& window, const DeformableAttributes& attributes);

}  // namespace keel
