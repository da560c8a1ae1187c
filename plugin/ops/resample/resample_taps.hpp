// Which inputs make each output of a resampled axis, and with what weights.
#pragma once

#include <cstdint>
#include <vector>

namespace keel {

struct Tap {
    std::int64_t index = 0;
    double weight = 1;
};
using Taps = std::vector<Tap>;

enum class Filter { nearest, linear, linear_onnx, cubic, bilinear_pillow, bicubic_pillow, area };
enum class Coordinates {
    half_pixel,
    pytorch_half_pixel,
    asymmetric,
    tf_half_pixel_for_nn,
    align_corners,
    half_pixel_symmetric,
    region
};
enum class Nearest { round_prefer_floor, round_prefer_ceil, floor, ceil, simple };

/// What a filter does with its taps past an edge. In the first case each filter has its own way.
enum class Outside { by_filter, repeats_edge, left_out };

struct Sampling {
    Filter filter = Filter::nearest;
    Coordinates coordinates = Coordinates::half_pixel;
    Nearest nearest = Nearest::round_prefer_floor;
    bool antialias = false;
    double cube_coefficient = -0.75;
    Outside outside = Outside::by_filter;
};

/// Kept as a fraction, since a quotient such as 2 / 14 would round.
struct Scale {
    double outputs = 1;
    double inputs = 1;
    bool is_rounded = false;  ///< as the f32 0.6 is, where no two sizes say what it stands for

    double value() const { return outputs / inputs; }
};

struct ResampledAxis {
    std::int64_t from = 1;  ///< the size of the input, with its padding
    std::int64_t to = 1;
    Scale scale;

    /// The part that Coordinates::region reads, where the axis goes from 0 to 1. A place outside the axis has no taps.
    double region_start = 0;
    double region_end = 1;
};

/// A coordinate takes one division of exact numbers, so no rounding decides which pixel is nearest.
Taps taps_of(const Sampling& sampling, const ResampledAxis& axis, std::int64_t output);

}  // namespace keel
