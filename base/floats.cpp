#include "base/floats.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace keel {
namespace {

constexpr int f32_fraction_bits = 23;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

std::uint32_t round_bits(std::uint32_t bits, int fraction_bits) {
    const int dropped = f32_fraction_bits - fraction_bits;
    const std::uint32_t mask = (1U << dropped) - 1;
    return (bits + (mask >> 1) + ((bits >> dropped) & 1U)) & ~mask;
}

}  // namespace

float f16_to_float(std::uint16_t bits) {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    float value = 0;
    if (magnitude >= 0x7C00U) {
        value = magnitude == 0x7C00U ? std::numeric_limits<float>::infinity() : not_a_number;
    } else if (magnitude < 0x0400U) {
        value = static_cast<float>(magnitude) * 0x1p-24F;
    } else {
        value = std::bit_cast<float>(magnitude << 13) * 0x1p112F;
    }
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (std::uint32_t{bits} & 0x8000U) << 16);
}

std::uint16_t float_to_f16(float value) {
    const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000U;
    const float magnitude = std::fabs(value);
    std::uint32_t bits = 0;
    if (std::isnan(value)) {
        bits = 0x7E00U;
    } else if (magnitude >= 65520.0F) {
        bits = 0x7C00U;
    } else if (magnitude < 0x1p-14F) {
        bits = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
    } else {
        bits = round_bits(std::bit_cast<std::uint32_t>(magnitude * 0x1p-112F), f16_fraction_bits) >> 13;
    }
    return static_cast<std::uint16_t>(sign | bits);
}

float bf16_to_float(std::uint16_t bits) {
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

std::uint16_t float_to_bf16(float value) {
    if (std::isnan(value)) return 0x7FC0U;
    return static_cast<std::uint16_t>(round_bits(std::bit_cast<std::uint32_t>(value), bf16_fraction_bits) >> 16);
}

float f8e4m3_to_float(std::uint8_t bits) {
    if ((bits & 0x7FU) == 0x7FU) return not_a_number;
    // In a half's fields the code is the same number, but for the bias of the exponent.
    return f16_to_float(static_cast<std::uint16_t>((bits & 0x80U) << 8 | (bits & 0x7FU) << 7)) * 256.0F;
}

std::uint8_t float_to_f8e4m3(float value) {
    if (std::isnan(value)) return 0x7FU;
    const float size = std::fmin(std::fabs(value), 448.0F);
    const std::uint32_t bits = size < 0x1p-6F ? static_cast<std::uint32_t>(std::nearbyint(size * 0x1p9F))
                                              : (round_bits(std::bit_cast<std::uint32_t>(size), 3) >> 20) - (120U << 3);
    return static_cast<std::uint8_t>(bits | (std::signbit(value) ? 0x80U : 0U));
}

float f8e8m0_to_float(std::uint8_t bits) {
    return bits == 0xFFU ? not_a_number : std::ldexp(1.0F, bits - 127);
}

float round_to_f16(float value) {
    return f16_to_float(float_to_f16(value));
}
float round_to_bf16(float value) {
    return bf16_to_float(float_to_bf16(value));
}

float round_significand(float value, int fraction_bits) {
    const auto rounded = std::bit_cast<float>(round_bits(std::bit_cast<std::uint32_t>(value), fraction_bits));
    return std::isfinite(value) && std::isfinite(rounded) ? rounded : value;
}

// The quantiles of QLoRA's NormalFloat type (Dettmers et al., 2023).
const CodeTable nf4_values = {-1.0F,
                              -0.6961928009986877F,
                              -0.5250730514526367F,
                              -0.39491748809814453F,
                              -0.28444138169288635F,
                              -0.18477343022823334F,
                              -0.09105003625154495F,
                              0.0F,
                              0.07958029955625534F,
                              0.16093020141124725F,
                              0.24611230194568634F,
                              0.33791524171829224F,
                              0.44070982933044434F,
                              0.5626170039176941F,
                              0.7229568362236023F,
                              1.0F};

const CodeTable f4e2m1_values = {0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                 -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

}  // namespace keel
