// data [N, C, H, W], a grid [N, Ho, Wo, 2] -> [N, C, Ho, Wo]: the data, interpolated at each (x, y) of the grid.
// -1 and 1 are the ends of an axis. A coordinate that is NaN gives NaN, as does one that is too far away to reflect.
#pragma once

#include <cstdint>

namespace keel {

/// Each value is the number of taps along one axis. A tie for the nearest pixel goes to the even one.
enum class GridInterpolation : std::int32_t { nearest = 1, bilinear = 2, bicubic = 4 };

/// What a tap outside the image reads.
enum class GridPadding : std::int32_t { zeros, border, reflection };

/// In pixels. A position is clamped to this before it becomes an index, and from here on it has no reflection.
inline constexpr float farthest_grid_position = 0x1p62F;

struct GridSampleParams {
    GridInterpolation interpolation = GridInterpolation::bilinear;
    GridPadding padding = GridPadding::zeros;
    bool align_corners = false;  ///< whether -1 and 1 are the centres of the outer pixels, and not their edges
    bool operator==(const GridSampleParams&) const = default;
};

}  // namespace keel
