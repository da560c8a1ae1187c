// Rounding to block floating point: f32 [..., L] -> f32 [..., L], in blocks along the last axis. The last may be
// shorter.
#pragma once

#include <cstdint>

namespace keel {

/// An element is a small float, and an integer is one with a single exponent. The largest magnitude of a block gets
/// `most_exponent`.
struct BlockFloatParams {
    std::int64_t block = 32;
    int fraction_bits = 0;
    int least_exponent = 0;
    int most_exponent = 0;
    std::int64_t largest_significand = 0;  ///< at `most_exponent`, in steps
    bool flushes = false;                  ///< every aligned mantissa below 1.0 becomes zero

    /// `bits` includes the sign.
    static constexpr BlockFloatParams integers(int bits, std::int64_t block, bool flushes = false) {
        return {block, bits - 2, 0, 0, (std::int64_t{1} << (bits - 1)) - 1, flushes};
    }

    bool operator==(const BlockFloatParams&) const = default;
};

inline constexpr BlockFloatParams mx_int8 = BlockFloatParams::integers(8, 32);
inline constexpr BlockFloatParams mx_fp8 = {
    .fraction_bits = 3, .least_exponent = -6, .most_exponent = 8, .largest_significand = 14};
inline constexpr BlockFloatParams mx_fp4 = {.fraction_bits = 1, .most_exponent = 2, .largest_significand = 3};

}  // namespace keel
