// data [..., C] at index 0 of the image, row and column, f32 lattices [..., lattice_fields] -> [..., C], with an
// epilogue. Each output pools the data's bilinear values at the points of its lattice, and is 0 where it pools none.
#pragma once

#include <cstdint>
#include <limits>

#include "kernel_selector/kinds/gather.hpp"

namespace keel {

/// Point (i, j) is (x, y) + (i * x_step, j * y_step), that step turned by `angle` from x toward y. Positions are in
/// pixels. A lattice whose image is NaN has no points. Any other image that is outside its axis is an error.
struct LatticeField {
    enum : std::int64_t { x, y, x_step, y_step, columns, rows, image, angle };
};
inline constexpr std::int64_t lattice_fields = 8;

/// Along an axis on which a lattice has more points than this, they must be at least half a pixel apart. That bounds
/// the work for a region that is far larger than its image.
inline constexpr std::int64_t densest_lattice = 64;

/// A point that is outside counts as 0, except in `mean_of_inside`.
enum class RegionPooling : std::int32_t {
    mean,
    mean_of_inside,
    maximum,
    maximum_of_taps,  ///< of the four weighted pixels of each point, in the place of their sum
};

struct RegionSamplingParams {
    IndexedAxis images;
    IndexedAxis rows;
    IndexedAxis columns;
    RegionPooling pooling = RegionPooling::mean;

    /// A point is inside from the least position up to the most, both included. These lie within a pixel of the image.
    float least_position = 0;
    float most_x = 0;
    float most_y = 0;
    bool pads_with_zeros = false;  ///< otherwise a point that is inside, but past the outer pixels, moves onto them

    std::int64_t expected_points = 1;  ///< the most that a lattice has on average, by which long work is split

    bool operator==(const RegionSamplingParams&) const = default;
};

}  // namespace keel
