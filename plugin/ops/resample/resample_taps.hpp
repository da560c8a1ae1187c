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
enum class Coordinates { half_pixel, pytorch_half_pixel, asymmetric, tf_half_pixel_for_nn, align_corners };
enum class Nearest { round_prefer_floor, round_prefer_ceil, floor, ceil, simple };

struct Sampling {
    Filter filter = Filter::nearest;
    Coordinates coordinates = Coordinates::half_pixel;
    Nearest nearest = Nearest::round_prefer_floor;
    bool antialias = false;
    double cube_coefficient = -0.75;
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
};

/// A coordinate takes one division of exact numbers, so no rounding decides which pixel is nearest.
Taps taps_of(const Sampling& sampling, const ResampledAxis& axis, std::int64_t output);

}  // namespace keel
