// The small float formats and the integer casts, against their definitions.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/floats.hpp"

namespace keel {
namespace {

double by_definition(unsigned bits, int exponent_bits, int fraction_bits) {
    const int exponent = static_cast<int>(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    const double size =
        std::ldexp(fraction + (exponent == 0 ? 0 : 1), std::max(exponent, 1) - (1 << (exponent_bits - 1)) + 1);
    return (bits >> (exponent_bits + fraction_bits)) != 0 ? -size : size;
}

TEST(Floats, EveryFiniteHalfDecodesAndItsTiesGoToEven) {
    for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
        const auto value = static_cast<float>(by_definition(bits, 5, 10));
        const auto tie = static_cast<float>((by_definition(bits, 5, 10) + by_definition(bits + 1U, 5, 10)) / 2);
        ASSERT_EQ(f16_to_float(bits), value);
        ASSERT_EQ(float_to_f16(-value), bits | 0x8000);
        ASSERT_EQ(float_to_f16(tie), bits + bits % 2);
        ASSERT_EQ(float_to_f16(std::nextafter(tie, 0.0F)), bits);
        ASSERT_EQ(float_to_f16(std::nextafter(tie, 1e9F)), bits + 1);
    }
    EXPECT_TRUE(std::isnan(round_to_f16(NAN)));
    EXPECT_EQ(round_to_f16(-1e9F), -INFINITY);
}

TEST(Floats, SmallFormatsFollowTheirDefinitions) {
    for (std::uint8_t bits = 0; bits < 0x7F; ++bits) ASSERT_EQ(f8e4m3_to_float(bits), by_definition(bits, 4, 3));
    for (unsigned bits = 0; bits < 16; ++bits) ASSERT_EQ(f4e2m1_values[bits], by_definition(bits, 2, 1));
    EXPECT_TRUE(std::isnan(f8e4m3_to_float(0xFF)));
    EXPECT_EQ(f8e8m0_to_float(130), 8);
    EXPECT_EQ(round_to_bf16(257), 256);
    EXPECT_EQ(round_to_bf16(259), 260);
}

TEST(Floats, AScaledCastNeverOverflows) {
    EXPECT_EQ(round_significand(70000, f16_fraction_bits), 70016);
    EXPECT_TRUE(std::isfinite(round_significand(std::numeric_limits<float>::max(), bf16_fraction_bits)));
}

TEST(Integers, FloatsSaturateAndIntegersWrap) {
    EXPECT_EQ(float_to_integer(ElementType::u8, 300), 255);
    EXPECT_EQ(float_to_integer(ElementType::i32, -2.9F), -2);
    EXPECT_EQ(float_to_integer(ElementType::i64, 1e30F), std::numeric_limits<std::int64_t>::max());
    EXPECT_EQ(float_to_integer(ElementType::i32, NAN), 0);
    EXPECT_EQ(wrap_integer(ElementType::i8, 200), -56);
    const std::byte nibbles{0x8F};
    EXPECT_EQ(load_integer(ElementType::i4, &nibbles, 0), -1);
    EXPECT_EQ(load_integer(ElementType::i4, &nibbles, 1), -8);
}

}  // namespace
}  // namespace keel
