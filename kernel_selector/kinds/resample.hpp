// data [...] at index 0 of the resampled axis, i32 indices [..., T], f32 weights [..., T] -> [...].
// Each output is the weighted sum of T elements. An index outside the axis stands for padding.
#pragma once

#include "kernel_selector/kinds/gather.hpp"

namespace keel {

struct ResampleParams {
    IndexedAxis axis;
    bool operator==(const ResampleParams&) const = default;
};

}  // namespace keel
