// Operations that cut regions of a feature map [N, C, H, W] into bins, and pool each bin. They give [R, C, rows,
// columns].
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Of the bins along one axis of a region.
inline constexpr std::int64_t most_bins = 1024;

struct Bins {
    std::int64_t rows = 1;
    std::int64_t columns = 1;
};

struct AlignAttributes {
    Bins bins;
    std::int64_t points = 0;  ///< along each axis of a bin. 0 is as many as it has pixels
    RegionPooling pooling = RegionPooling::mean;
    bool is_rectified = false;  ///< whether a result is at least 0

    /// A coordinate x is at pixel (x + shift_before) * scale + shift_after.
    float scale = 1;
    float shift_before = 0;
    float shift_after = 0;
    bool has_least_size = false;  ///< of one pixel

    /// Where it is not 0, a region is a centre, a size and an angle, which this sign turns from x toward y.
    float turn = 0;
    bool ends_at_minus_one = false;  ///< whether an image of -1 ends the list, and leaves zeros from there on
};

/// The inputs are the data, regions [R, 4 or 5], and the image of each.
OperationPtr make_region_align(const AlignAttributes& attributes);

/// The inputs are regions [R, 4], and then one image at each of these scales. A region's area chooses its level.
/// The second output is the regions.
OperationPtr make_pyramid_align(const AlignAttributes& attributes, std::vector<float> scales);

enum class BinMethod {
    largest_pixel,
    one_point,  ///< the bins' points run from corner to corner of a region that is given in shares of the image

    // These are position-sensitive: each bin or part reads channels of its own.
    mean_pixel,
    point_in_parts,  ///< the mean of `one_point` over the parts of the region
    deformable,      ///< the mean of as many points as there are parts, in a bin that a third input may shift
};

struct RegionPoolAttributes {
    BinMethod method = BinMethod::largest_pixel;
    Bins bins;
    Bins parts;
    std::int64_t channels = 0;  ///< of the output, where it is position-sensitive
    float scale = 1;
    std::int64_t shift_cells = 1;  ///< the shifts are [R, 2 * classes, cells, cells]
    float shift_scale = 1;
    bool ends_at_minus_one = false;
};

/// The inputs are the data and regions [R, 5], each of which starts with its image.
OperationPtr make_region_pool(const RegionPoolAttributes& attributes);

}  // namespace keel
