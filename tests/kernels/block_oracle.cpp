// ggml's blocks, each read element by element from the fields of its struct.
#include <bit>
#include <cmath>
#include <map>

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

double mxfp4_element(Fields block, int i) {
    constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    const int code = block.nibble(1, i);
    return std::ldexp(code < 8 ? magnitudes[code] : -magnitudes[code - 8], block.bits(0, 0, 8) - 127);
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

/// The grids are Keel's own here. The ggml tests compare them with the gguf package's.
double iq3_s_element(Fields block, int i) {
    const int index = block.bits(2 + i / 4, 0, 8) + 256 * block.bits(66 + i / 32, i / 4 % 8, 1);
    const double size = 1 + 2 * (iq3_s_grid[index] >> 4 * (i % 4) & 15U);
    const int scale = 1 + 2 * block.bits(106 + i / 64, 4 * (i / 32 % 2), 4);
    return block.half(0) * scale * (block.bits(74 + i / 8, i % 8, 1) != 0 ? -size : size);
}

double iq2_xs_element(Fields block, int i) {
    constexpr double sizes[] = {8, 25, 43};
    const int at = 2 + 2 * (i / 8);
    const double size = sizes[iq2_xs_grid[block.bits(at, 0, 8) + 256 * block.bits(at + 1, 0, 1)] >> 4 * (i % 8) & 15U];
    const int sign = i % 8 < 7 ? block.bits(at + 1, 1 + i % 8, 1)
                               : std::popcount(static_cast<unsigned>(block.bits(at + 1, 1, 7))) % 2;
    return block.half(0) * (0.5 + block.bits(66 + i / 32, 4 * (i / 16 % 2), 4)) / 4 * (sign != 0 ? -size : size);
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
    };
    const Format& format = formats.at(type);
    std::vector<double> values(count);
    for (std::int64_t i = 0; i < count; ++i)
        values[i] = format.element({data + i / format.length * format.bytes}, static_cast<int>(i % format.length));
    return values;
}

}  // namespace keel::test
