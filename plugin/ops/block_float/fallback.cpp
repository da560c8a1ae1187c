#include <algorithm>
#include <limits>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu::block_float_fallback {
namespace {

constexpr int least_shared_exponent = -127;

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

void block_float(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const BlockFloatParams& params = op.block_float();
    for_each_index(op.output.block_count(1), op.output.inner_size() * 32, [&](std::int64_t row) {
        std::vector<float> values(op.output.inner_size());
        load_row(op.inputs[0], pointers.inputs[0], row, values.data());
        for (std::int64_t first = 0; first < std::ssize(values); first += params.block)
            round_block(std::span(values).subspan(first, std::min(params.block, std::ssize(values) - first)), params);
        const std::int64_t start = op.output.block_offset(row, 1);
        for (std::int64_t i = 0; i < std::ssize(values); ++i)
            store_float(op.output.type, pointers.output, start + i * op.output.inner_stride(), values[i]);
    });
}

const Registered<Fallback> registered(OpKind::block_float, {.run = block_float});

}  // namespace
}  // namespace keel::cpu::block_float_fallback
