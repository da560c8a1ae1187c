// Rounds and quantises activations as a contract's `src` says.
#include <algorithm>
#include <limits>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu {

namespace {

bool has_outliers(std::span<const float> values, float largest) {
    const auto zeros = std::ranges::count(values, 0.0F);
    const auto small = std::ranges::count_if(values, [&](float x) { return std::fabs(x) < largest / outlier_ratio; });
    return 2 * (small - zeros) >= std::ssize(values) - zeros;
}

}  // namespace

int shared_exponent(float largest) {
    return std::isnormal(largest) ? std::ilogb(largest) : -127;
}

void convert_source(std::span<float> row, const Arithmetic& arithmetic, Stages stages) {
    const Precision src = arithmetic.types.src;
    if (src == Precision::f32) return;
    if (!is_quantised(src)) {
        const int fraction_bits = src == Precision::f16 ? f16_fraction_bits : bf16_fraction_bits;
        for (float& x : row)
            x = stages.note(Stage::source, x,
                            arithmetic.scaled_src ? round_significand(x, fraction_bits) : round_to(src, x));
        return;
    }
    for (std::int64_t first = 0; first < std::ssize(row); first += arithmetic.activation_group) {
        const std::span<float> group =
            row.subspan(first, std::min<std::int64_t>(arithmetic.activation_group, std::ssize(row) - first));
        const float scale = quantise_group(group, arithmetic, stages);
        for (float& x : group) x *= scale;
    }
}

float quantise_group(std::span<float> values, const Arithmetic& arithmetic, Stages stages) {
    float largest = 0;
    for (const float x : values)
        largest = std::isfinite(x) ? std::max(largest, std::fabs(x)) : std::numeric_limits<float>::quiet_NaN();
    auto bound = static_cast<float>(arithmetic.largest_code());
    float scale = arithmetic.shared_exponents && std::isfinite(largest)
                      ? std::ldexp(2 / (bound + 1), shared_exponent(largest))
                      : largest / bound;
    const bool refines = arithmetic.refinement == Refinement::all ||
                         (arithmetic.refinement == Refinement::outliers && has_outliers(values, largest));
    if (refines && std::isnormal(scale / remainder_steps)) {
        scale /= remainder_steps;
        bound *= remainder_steps;
    }
    for (float& x : values) {
        const float code = scale > 0 ? std::clamp(std::nearbyint(x / scale), -bound, bound) : 0;
        stages.note(Stage::source, x, std::isnan(x) ? x : code);
        x = code;
    }
    return scale;
}

}  // namespace keel::cpu
