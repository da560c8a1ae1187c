#include <cmath>
#include <span>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

/// Walks down the binades to the one that holds `size`, and takes the nearer of its two neighbours there.
double nearest_element(double size, const BlockFloatParams& params) {
    int exponent = params.most_exponent;
    while (exponent > params.least_exponent && size < std::exp2(exponent)) --exponent;
    const double step = std::exp2(exponent - params.fraction_bits);
    const double below = std::floor(size / step);
    const double excess = size / step - below;
    const double steps = below + (excess > 0.5 || (excess == 0.5 && std::fmod(below, 2) == 1) ? 1 : 0);
    const bool saturates = exponent == params.most_exponent && steps > static_cast<double>(params.largest_significand);
    return (saturates ? static_cast<double>(params.largest_significand) : steps) * step;
}

}  // namespace

std::vector<double> block_float_oracle(const check::Case& tested) {
    const BlockFloatParams& params = tested.op.block_float();
    const std::int64_t length = tested.op.output.inner_size();
    std::vector<double> values = read_input(tested, 0);
    for (std::int64_t first = 0, count = 0; first < std::ssize(values); first += count) {
        count = std::min(params.block, length - first % length);
        const auto block = std::span(values).subspan(first, count);
        double scale = 0x1p-127;
        for (const double x : block) {
            while (std::fabs(x) >= scale * std::exp2(params.most_exponent + 1)) scale *= 2;
        }
        for (double& x : block)
            x = params.flushes && std::fabs(x) < scale
                    ? 0
                    : std::copysign(nearest_element(std::fabs(x) / scale, params) * scale, x);
    }
    return values;
}

}  // namespace keel::test
