// Each weight is a function of a pixel's distance from the point, and a reflection is made one mirror at a time.
#include <cmath>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

double weight_at(GridInterpolation interpolation, double position, std::int64_t pixel) {
    const double d = std::fabs(position - static_cast<double>(pixel));
    if (interpolation == GridInterpolation::nearest) return d < 0.5 || (d == 0.5 && pixel % 2 == 0) ? 1 : 0;
    if (interpolation == GridInterpolation::bilinear) return std::max(1 - d, 0.0);
    constexpr double a = -0.75;
    if (d <= 1) return (a + 2) * std::pow(d, 3) - (a + 3) * d * d + 1;
    return d < 2 ? a * std::pow(d, 3) - 5 * a * d * d + 8 * a * d - 4 * a : 0;
}

/// The weight of each pixel of one axis.
std::vector<double> weights_along(const GridSampleParams& params, double coordinate, std::int64_t size) {
    const double low = params.align_corners ? 0 : -0.5;
    const double high = static_cast<double>(size - 1) - low;
    const double position = std::lerp(low, high, (coordinate + 1) / 2);
    std::vector<double> weights(size);
    for (std::int64_t tap = std::llround(position) - 3; tap <= std::llround(position) + 3; ++tap) {
        auto pixel = static_cast<double>(tap);
        if (params.padding == GridPadding::zeros && (tap < 0 || tap >= size)) continue;
        while (params.padding == GridPadding::reflection && size > 1 && (pixel < low || pixel > high))
            pixel = 2 * (pixel < low ? low : high) - pixel;
        weights[std::clamp<std::int64_t>(std::llround(pixel), 0, size - 1)] +=
            weight_at(params.interpolation, position, tap);
    }
    return weights;
}

}  // namespace

std::vector<double> grid_sample_oracle(const check::Case& tested) {
    const std::vector<double> data = read_input(tested, 0);
    const std::vector<double> grid = read_input(tested, 1);
    const Shape& sizes = tested.op.inputs[0].sizes;
    const std::int64_t points = tested.op.output.sizes[2] * tested.op.output.sizes[3];
    std::vector<double> results(tested.op.output.count());
    for (std::int64_t i = 0; i < std::ssize(results); ++i) {
        const std::int64_t plane = i / points;
        const std::int64_t point = plane / sizes[1] * points + i % points;
        const std::vector<double> across = weights_along(tested.op.grid_sample(), grid[2 * point], sizes[3]);
        const std::vector<double> down = weights_along(tested.op.grid_sample(), grid[2 * point + 1], sizes[2]);
        for (std::int64_t y = 0; y < sizes[2]; ++y) {
            for (std::int64_t x = 0; down[y] != 0 && x < sizes[3]; ++x)
                results[i] += down[y] * across[x] * data[(plane * sizes[2] + y) * sizes[3] + x];
        }
    }
    return results;
}

}  // namespace keel::test
