// Every filter is separable, so each axis is a step of its own.
#pragma once

#include "graph/operation.hpp"
#include "ops/resample/resample_taps.hpp"

namespace keel {

// This keeps the product of two sizes exact in a double.
inline constexpr std::int64_t longest_resampled_axis = std::int64_t{1} << 24;

/// With any but the first, the sizes are bounds, and all axes take one scale.
enum class Aspect { stretch, not_larger, not_smaller };

struct InterpolateAttributes {
    Sampling sampling;
    bool by_scales = false;
    std::size_t target_input = 1;  ///< the input that has the sizes, or the scales
    std::size_t axes_input = 2;    ///< without it, every axis has a target
    Shape pads_begin;              ///< of the first axes, each from 0 to longest_resampled_axis
    Shape pads_end;
    Aspect aspect = Aspect::stretch;
};

/// Integers take only the nearest filter, and no pads. With Coordinates::region, the input after the axes has the start
/// on each of them, and then the ends.
OperationPtr make_interpolate(InterpolateAttributes params);

/// The second input has the sizes of the axes after the channels.
OperationPtr make_adaptive_mean_pool();

}  // namespace keel
