// ggml's blocks, each read element by element from the fields of its struct.
#include <bit>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "base/elements.hpp"
#include "base/grids.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

struct Fields {
    const std::byte* data;

    int bits(int byte, int shift, int width) const {
        return std::to_integer<int>(data[byte]) >> shift & ((1 << width) - 1);
    }
    int long_bits(int byte, int shift, int width) const {
        int value = 0;
        for (int i = 0; i < width; ++i) value += bits(byte + (shift + i) / 8, (shift + i) % 8, 1) << i;
        return value;
    }
    int signed_byte(int byte) const { return bits(byte, 0, 7) - 128 * bits(byte, 7, 1); }
    double half(int byte) const { return load_float(ElementType::f16, data + byte, 0); }
    int nibble(int first_byte, int i) const {
        return i < 16 ? bits(first_byte + i, 0, 4) : bits(first_byte + i - 16, 4, 4);
    }
    int five(int first_byte, int i) const {
        return 16 * bits(first_byte + i / 8, i % 8, 1) + nibble(first_byte + 4, i);
    }
};

double k_element(Fields block, int nibbles_at, int high, int i) {
    const int group = i / 32;
    const int code = high + block.bits(nibbles_at + 32 * (group / 2) + i % 32, 4 * (group % 2), 4);
    const int scale =
        group < 4 ? block.bits(4 + group, 0, 6) : block.bits(8 + group, 0, 4) + 16 * block.bits(group, 6, 2);
    const int least =
        group < 4 ? block.bits(8 + group, 0, 6) : block.bits(8 + group, 4, 4) + 16 * block.bits(4 + group, 6, 2);
    return block.half(0) * scale * code - block.half(2) * least;
}

double q3_k_element(Fields block, int i) {
    const int group = i / 16;
    const int low = block.bits(32 + 32 * (i / 128) + i % 32, 2 * (i % 128 / 32), 2);
    const bool is_lowered = block.bits(i % 32, i / 32, 1) == 0;
    const int nibble = group < 8 ? block.bits(96 + group, 0, 4) : block.bits(88 + group, 4, 4);
    const int scale = nibble + 16 * block.bits(104 + group % 4, 2 * (group / 4), 2) - 32;
    return block.half(108) * scale * (is_lowered ? low - 4 : low);
}

double q6_k_element(Fields block, int i) {
    const int half = i / 128;
    const int quarter = i % 128 / 32;
    const int low = block.bits(64 * half + 32 * (quarter % 2) + i % 32, quarter < 2 ? 0 : 4, 4);
    const int high = block.bits(128 + 32 * half + i % 32, 2 * quarter, 2);
    return block.half(208) * block.signed_byte(192 + i / 16) * (16 * high + low - 32);
}

double fp4_value(int code) {
    constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    return code < 8 ? magnitudes[code] : -magnitudes[code - 8];
}

double mxfp4_element(Fields block, int i) {
    return std::ldexp(fp4_value(block.nibble(1, i)), block.bits(0, 0, 8) - 127);
}

double q2_k_element(Fields block, int i) {
    const int code = block.bits(16 + 32 * (i / 128) + i % 32, 2 * (i % 128 / 32), 2);
    return block.half(80) * block.bits(i / 16, 0, 4) * code - block.half(82) * block.bits(i / 16, 4, 4);
}

constexpr double iq4_values[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

double iq4_nl_element(Fields block, int i) {
    return block.half(0) * iq4_values[block.nibble(2, i)];
}

double iq4_xs_element(Fields block, int i) {
    const int group = i / 32;
    const int scale =
        block.bits(4 + group / 2, 4 * (group % 2), 4) + 16 * block.bits(2 + group / 4, 2 * (group % 4), 2);
    return block.half(0) * (scale - 32) * iq4_values[block.nibble(8 + 16 * group, i % 32)];
}

double nvfp4_element(Fields block, int i) {
    const int code = block.bits(4 + 8 * (i / 16) + i % 8, 4 * (i / 8 % 2), 4);
    const int exponent = block.bits(i / 16, 3, 4);
    const int fraction = block.bits(i / 16, 0, 3);
    const double scale = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
    return block.bits(i / 16, 0, 8) == 0x7F ? 0 : scale * fp4_value(code);
}

double tq1_0_element(Fields block, int i) {
    const auto [byte, digit] = i < 160   ? std::pair(i % 32, i / 32)
                               : i < 240 ? std::pair(32 + i % 16, (i - 160) / 16)
                                         : std::pair(48 + i % 4, (i - 240) / 4);
    const double fraction = block.bits(byte, 0, 8) / 256.0;
    return block.half(52) * (std::fmod(std::floor(fraction * std::pow(3, digit + 1)), 3) - 1);
}

/// The grids are Keel's own here. The ggml tests compare them with the gguf package's.
int rank_in(std::span<const std::uint32_t> grid, int index, int place) {
    return static_cast<int>(grid[index] >> 4 * place & 15U);
}

double sign_of(int signs, int i) {
    return (signs >> i % 8 & 1) != 0 ? -1 : 1;
}

int with_parity(int seven_signs) {
    return seven_signs + 128 * (std::popcount(static_cast<unsigned>(seven_signs)) % 2);
}

constexpr double iq2_sizes[] = {8, 25, 43};

double iq3_s_element(Fields block, int i) {
    const int index = block.bits(2 + i / 4, 0, 8) + 256 * block.bits(66 + i / 32, i / 4 % 8, 1);
    const int scale = 1 + 2 * block.bits(106 + i / 64, 4 * (i / 32 % 2), 4);
    return block.half(0) * scale * (1 + 2 * rank_in(iq3_s_grid, index, i % 4)) *
           sign_of(block.bits(74 + i / 8, 0, 8), i);
}

double iq3_xxs_element(Fields block, int i) {
    constexpr double sizes[] = {4, 12, 20, 28, 36, 44, 52, 62};
    const int word = 66 + 4 * (i / 32);
    const double size = sizes[rank_in(iq3_xxs_grid, block.bits(2 + i / 4, 0, 8), i % 4)];
    return block.half(0) * (0.5 + block.long_bits(word, 28, 4)) / 2 * size *
           sign_of(with_parity(block.long_bits(word, 7 * (i / 8 % 4), 7)), i);
}

double iq2_s_element(Fields block, int i) {
    const int index = block.bits(2 + i / 8, 0, 8) + 256 * block.bits(66 + i / 32, 2 * (i / 8 % 4), 2);
    const double scale = (0.5 + block.bits(74 + i / 32, 4 * (i / 16 % 2), 4)) / 4;
    return block.half(0) * scale * iq2_sizes[rank_in(iq2_s_grid, index, i % 8)] *
           sign_of(block.bits(34 + i / 8, 0, 8), i);
}

double iq2_xs_element(Fields block, int i) {
    const int at = 2 + 2 * (i / 8);
    const double size = iq2_sizes[rank_in(iq2_xs_grid, block.long_bits(at, 0, 9), i % 8)];
    const double scale = (0.5 + block.bits(66 + i / 32, 4 * (i / 16 % 2), 4)) / 4;
    return block.half(0) * scale * size * sign_of(with_parity(block.long_bits(at, 9, 7)), i);
}

double iq2_xxs_element(Fields block, int i) {
    const int word = 6 + 8 * (i / 32);
    const double size = iq2_sizes[rank_in(iq2_xxs_grid, block.bits(word - 4 + i / 8 % 4, 0, 8), i % 8)];
    return block.half(0) * (0.5 + block.long_bits(word, 28, 4)) / 4 * size *
           sign_of(with_parity(block.long_bits(word, 7 * (i / 8 % 4), 7)), i);
}

double iq1_value(int index, int is_lowered, int i) {
    return rank_in(iq1_grid, index, i % 8) - 1 + (is_lowered != 0 ? -0.125 : 0.125);
}

double iq1_s_element(Fields block, int i) {
    const int at = 34 + 2 * (i / 32);
    const int index = block.bits(2 + i / 8, 0, 8) + 256 * block.long_bits(at, 3 * (i / 8 % 4), 3);
    return block.half(0) * (1 + 2 * block.long_bits(at, 12, 3)) * iq1_value(index, block.long_bits(at, 15, 1), i);
}

double iq1_m_element(Fields block, int i) {
    std::array<std::byte, 2> scale{};
    for (int part = 0; part < 4; ++part)
        scale[part / 2] |= static_cast<std::byte>(block.bits(49 + 2 * part, 4, 4) << part % 2 * 4);
    const int high = block.bits(32 + i / 16, 4 * (i / 8 % 2), 4);
    const int factor = 1 + 2 * block.long_bits(48 + 2 * (i / 64), 3 * (i / 16 % 4), 3);
    return Fields{scale.data()}.half(0) * factor * iq1_value(block.bits(i / 8, 0, 8) + 256 * (high % 8), high / 8, i);
}

struct Format {
    int length;
    int bytes;
    double (*element)(Fields, int);
};

}  // namespace

std::vector<double> decode_blocks(ElementType type, const std::byte* data, std::int64_t count) {
    using enum ElementType;
    static const std::map<ElementType, Format> formats = {
        {q4_0, {32, 18, [](Fields b, int i) { return b.half(0) * (b.nibble(2, i) - 8); }}},
        {q4_1, {32, 20, [](Fields b, int i) { return b.half(0) * b.nibble(4, i) + b.half(2); }}},
        {q5_0, {32, 22, [](Fields b, int i) { return b.half(0) * (b.five(2, i) - 16); }}},
        {q5_1, {32, 24, [](Fields b, int i) { return b.half(0) * b.five(4, i) + b.half(2); }}},
        {q8_0, {32, 34, [](Fields b, int i) { return b.half(0) * b.signed_byte(2 + i); }}},
        {q3_k, {256, 110, q3_k_element}},
        {q4_k, {256, 144, [](Fields b, int i) { return k_element(b, 16, 0, i); }}},
        {q5_k, {256, 176, [](Fields b, int i) { return k_element(b, 48, 16 * b.bits(16 + i % 32, i / 32, 1), i); }}},
        {q6_k, {256, 210, q6_k_element}},
        {mxfp4, {32, 17, mxfp4_element}},
        {iq4_nl, {32, 18, iq4_nl_element}},
        {q2_k, {256, 84, q2_k_element}},
        {iq4_xs, {256, 136, iq4_xs_element}},
        {iq3_s, {256, 110, iq3_s_element}},
        {iq2_xs, {256, 74, iq2_xs_element}},
        {iq3_xxs, {256, 98, iq3_xxs_element}},
        {iq2_s, {256, 82, iq2_s_element}},
        {iq2_xxs, {256, 66, iq2_xxs_element}},
        {iq1_s, {256, 50, iq1_s_element}},
        {iq1_m, {256, 56, iq1_m_element}},
        {nvfp4, {64, 36, nvfp4_element}},
        {q1_0, {128, 18, [](Fields b, int i) { return b.half(0) * (2 * b.bits(2 + i / 8, i % 8, 1) - 1); }}},
        {q2_0, {64, 18, [](Fields b, int i) { return b.half(0) * (b.bits(2 + i / 4, 2 * (i % 4), 2) - 1); }}},
        {tq1_0, {256, 54, tq1_0_element}},
        {tq2_0,
         {256, 66,
          [](Fields b, int i) { return b.half(64) * (b.bits(i / 128 * 32 + i % 32, 2 * (i / 32 % 4), 2) - 1); }}},
    };
    const Format& format = formats.at(type);
    std::vector<double> values(count);
    for (std::int64_t i = 0; i < count; ++i)
        values[i] = format.element({data + i / format.length * format.bytes}, static_cast<int>(i % format.length));
    return values;
}

}  // namespace keel::test
