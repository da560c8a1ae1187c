#include <algorithm>
#include <limits>

#include "backends/cpu/ops.hpp"
#include "base/elements.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

constexpr int least_shared_exponent = -127;
constexpr std::int64_t operations_per_element = 32;

float round_element(float x, int scale, const BlockFloatParams& params) {
    const bool is_integer_format = params.most_exponent == 0;
    const double aligned = std::ldexp(static_cast<double>(std::fabs(x)), -scale);
    double size = 0;
    if (aligned != 0 && (!params.flushes || aligned >= 1)) {
        const double step =
            std::ldexp(1.0, std::max(std::ilogb(aligned), params.least_exponent) - params.fraction_bits);
        const double largest =
            std::ldexp(static_cast<double>(params.largest_significand), params.most_exponent - params.fraction_bits);
        size = std::ldexp(std::min(std::nearbyint(aligned / step) * step, largest), scale);
    }
    return size == 0 && is_integer_format ? 0 : std::copysign(static_cast<float>(size), x);
}

void round_block(std::span<float> block, const BlockFloatParams& params) {
    if (!std::ranges::all_of(block, [](float x) { return std::isfinite(x); }))
        return void(std::ranges::fill(block, std::numeric_limits<float>::quiet_NaN()));
    float largest = 0;
    for (const float x : block) largest = std::max(largest, std::fabs(x));
    const int scale = std::max(shared_exponent(largest) - params.most_exponent, least_shared_exponent);
    for (float& x : block) x = round_element(x, scale, params);
}

}  // namespace

int shared_exponent(float largest) {
    return std::isnormal(largest) ? std::ilogb(largest) : least_shared_exponent;
}

void block_float(const KernelDesc& op, const Pointers& pointers) {
    const std::int64_t length = op.output.inner_size();
    parallel_for(op.output.block_count(1), length * operations_per_element, [&](std::int64_t begin, std::int64_t end) {
        std::vector<float> values(length);
        for (std::int64_t row = begin; row < end; ++row) {
            load_row(op.inputs[0], pointers.inputs[0], row, values.data());
            for (std::int64_t first = 0; first < length; first += op.block_float().block)
                round_block(std::span(values).subspan(first, std::min(op.block_float().block, length - first)),
                            op.block_float());
            const std::int64_t start = op.output.block_offset(row, 1);
            for (std::int64_t i = 0; i < length; ++i)
                store_float(op.output.type, pointers.output, start + i * op.output.inner_stride(), values[i]);
        }
    });
}

}  // namespace keel::cpu
