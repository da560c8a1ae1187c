// Conversions between f32 and the small float formats. All round to nearest, ties to even.
#pragma once

#include <array>
#include <cstdint>

namespace keel {

float f16_to_float(std::uint16_t bits);
std::uint16_t float_to_f16(float value);
float bf16_to_float(std::uint16_t bits);
std::uint16_t float_to_bf16(float value);
float f8e4m3_to_float(std::uint8_t bits);
std::uint8_t float_to_f8e4m3(float value);  ///< saturates, since the type has no infinity
float f8e8m0_to_float(std::uint8_t bits);

float round_to_f16(float value);
float round_to_bf16(float value);

/// Keeps `fraction_bits` of the significand and all of f32's range, as a cast that carries a scale does.
float round_significand(float value, int fraction_bits);
inline constexpr int f16_fraction_bits = 10;
inline constexpr int bf16_fraction_bits = 7;

using CodeTable = std::array<float, 16>;
extern const CodeTable nf4_values;
extern const CodeTable f4e2m1_values;

}  // namespace keel
