#include "base/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/floats.hpp"

namespace keel {
namespace {

using enum ElementType;
using Runs = std::vector<BitRun>;

// What IQ4_NL's codes stand for.
constexpr CodeTable iq4_values = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

constexpr int bit(int byte, int shift = 0) {
    return byte * 8 + shift;
}

Runs nibbles(int byte) {
    return {{0, 16, bit(byte), 4}, {16, 16, bit(byte, 4), 4}};
}

Runs five_bits(int byte) {
    Runs runs = nibbles(byte + 4);
    runs.push_back({.count = 32, .start = bit(byte), .width = 1, .place = 4, .step = 1});
    return runs;
}

Runs k_codes(int bits) {
    constexpr int after_scales = 16;
    Runs runs;
    for (int part = 0; part < 8; ++part) {
        const int first = 32 * part;
        if (bits == 6) {
            runs.push_back({first, 32, bit(part / 4 * 64 + part % 2 * 32, part % 4 / 2 * 4), 4});
            runs.push_back({first, 32, bit(128 + part / 4 * 32, part % 4 * 2), 2, 4});
            continue;
        }
        runs.push_back({first, 32, bit(after_scales + (bits == 5 ? 32 : 0) + part / 2 * 32, part % 2 * 4), 4});
        if (bits == 5) runs.push_back({first, 32, bit(after_scales, part), 1, 4});
    }
    return runs;
}

BlockFormat with_six_bit_factors(ElementType type, int bytes, int code_bits) {
    return {.type = type,
            .length = Block::longest,
            .bytes = bytes,
            .code_bits = code_bits,
            .offset_at = 2,
            .factor_bits = 6,
            .codes = k_codes(code_bits),
            .factors = {{0, 4, bit(4), 6},
                        {8, 4, bit(8), 6},
                        {4, 4, bit(12), 4},
                        {4, 4, bit(4, 6), 2, 4},
                        {12, 4, bit(12, 4), 4},
                        {12, 4, bit(8, 6), 2, 4}}};
}

void read_runs(const Runs& runs, const std::byte* data, std::uint8_t* values) {
    for (const BitRun& run : runs) {
        const std::uint32_t mask = (1U << run.width) - 1;
        // Four at a time, since this is most of the time that a model takes to load.
        for (int i = 0; run.step == 8 && i < run.count; i += 4) {
            std::uint32_t stored = 0;
            std::uint32_t four = 0;
            std::memcpy(&stored, data + run.start / 8 + i, sizeof stored);
            std::memcpy(&four, values + run.first + i, sizeof four);
            four |= (stored >> run.start % 8 & mask * 0x01010101U) << run.place;
            std::memcpy(values + run.first + i, &four, sizeof four);
        }
        for (int i = 0; run.step != 8 && i < run.count; ++i) {
            const auto at = static_cast<unsigned>(run.start + i * run.step);
            values[run.first + i] |= (std::to_integer<std::uint32_t>(data[at / 8]) >> at % 8 & mask) << run.place;
        }
    }
}

void write_runs(const Runs& runs, const std::uint8_t* values, std::byte* data) {
    for (const BitRun& run : runs) {
        for (int i = 0; i < run.count; ++i) {
            const int at = run.start + i * run.step;
            data[at / 8] |=
                static_cast<std::byte>((values[run.first + i] >> run.place & ((1 << run.width) - 1)) << at % 8);
        }
    }
}

void flip_signs(Block& block, int length) {
    for (int i = 0; i < length; ++i) block.codes[i] ^= 0x80U;
}

/// The extreme gets the first code. The scale is then fitted to the codes by least squares, weighted by x squared.
Block quantised_to_iq4(std::span<const float> values) {
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
        return {.scale = float_to_f16(std::numeric_limits<float>::quiet_NaN())};
    constexpr float least_extreme = 1e-15F;
    const float extreme = std::ranges::max(values, {}, [](float x) { return std::fabs(x); });
    const float inverse = std::fabs(extreme) < least_extreme ? 0 : 1 / (extreme / iq4_values[0]);
    Block block;
    float products = 0;
    float squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const float x = values[i];
        std::uint8_t& code = block.codes[i];
        while (code + 1U < iq4_values.size() && x * inverse >= (iq4_values[code] + iq4_values[code + 1]) / 2) ++code;
        products += x * x * iq4_values[code] * x;
        squares += x * x * iq4_values[code] * iq4_values[code];
    }
    block.scale = float_to_f16(inverse == 0 ? 0 : products / squares);
    return block;
}

Block quantised(const BlockFormat& format, std::span<const float> values) {
    if (format.type == iq4_nl) return quantised_to_iq4(values);
    const auto [least, most] = std::ranges::minmax(values);
    const float extreme = std::ranges::max(values, {}, [](float x) { return std::fabs(x); });
    const auto zero = static_cast<float>(format.zero);
    const auto highest = static_cast<float>((1 << format.code_bits) - 1);
    const float offset = format.has_offsets() ? least : 0;
    float scale = format.type == q8_0    ? std::fabs(extreme) / (zero - 1)
                  : format.has_offsets() ? (most - least) / highest
                                         : extreme / -zero;
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
        scale = std::numeric_limits<float>::quiet_NaN();

    Block block{.scale = float_to_f16(scale), .offset = float_to_f16(offset)};
    // Ties fall as on ggml's x86 path, which divides only once for Q8_0.
    float inverse = 0;
    if (scale != 0) inverse = format.type == q8_0 ? (zero - 1) / std::fabs(extreme) : 1 / scale;
    for (int i = 0; i < format.length; ++i) {
        const float steps = (values[i] - offset) * inverse;
        const float code = format.type == q8_0 ? std::nearbyint(steps) + zero : steps + (zero + 0.5F);
        block.codes[i] = static_cast<std::uint8_t>(code > 0 ? std::min(code, highest) : 0);
    }
    return block;
}

}  // namespace

const BlockFormat& block_format(ElementType type) {
    static const std::vector<BlockFormat> formats = {
        {.type = q4_0, .bytes = 18, .zero = 8, .codes = nibbles(2)},
        {.type = q4_1, .bytes = 20, .offset_at = 2, .codes = nibbles(4)},
        {.type = q5_0, .bytes = 22, .code_bits = 5, .zero = 16, .codes = five_bits(2)},
        {.type = q5_1, .bytes = 24, .code_bits = 5, .offset_at = 2, .codes = five_bits(4)},
        {.type = q8_0, .bytes = 34, .code_bits = 8, .zero = 128, .codes = {{0, 32, bit(2), 8}}},
        with_six_bit_factors(q4_k, 144, 4),
        with_six_bit_factors(q5_k, 176, 5),
        {.type = q6_k,
         .length = Block::longest,
         .bytes = 210,
         .group = 16,
         .code_bits = 6,
         .zero = 32,
         .scale_at = 208,
         .factor_bits = 8,
         .codes = k_codes(6),
         .factors = {{0, 16, bit(192), 8}}},
        {.type = mxfp4, .bytes = 17, .zero = 12, .codes = nibbles(1)},
        {.type = iq4_nl, .bytes = 18, .codes = nibbles(2)},
    };
    return formats.at(static_cast<std::size_t>(type) - static_cast<std::size_t>(q4_0));
}

Block BlockFormat::read(const std::byte* data) const {
    Block block;
    std::memcpy(&block.scale, data + scale_at, scale_bytes());
    if (has_offsets()) std::memcpy(&block.offset, data + offset_at, sizeof block.offset);
    read_runs(codes, data, block.codes.data());
    read_runs(factors, data, block.factors.data());
    if (type == q8_0) flip_signs(block, length);
    return block;
}

void BlockFormat::write(const Block& block, std::byte* data) const {
    std::fill_n(data, bytes, std::byte{0});
    std::memcpy(data + scale_at, &block.scale, scale_bytes());
    if (has_offsets()) std::memcpy(data + offset_at, &block.offset, sizeof block.offset);
    Block stored = block;
    if (type == q8_0) flip_signs(stored, length);
    write_runs(codes, stored.codes.data(), data);
    write_runs(factors, block.factors.data(), data);
}

// Twice an FP4 value is a whole number, so MXFP4's scale is halved.
float BlockFormat::centred_code(const Block& block, int i) const {
    if (type == iq4_nl) return iq4_values[block.codes[i]];
    return is_table() ? 2 * f4e2m1_values[block.codes[i]] : static_cast<float>(block.codes[i] - zero);
}

float BlockFormat::scale_of(const Block& block, int i) const {
    if (is_table()) return std::ldexp(1.0F, block.scale - 128);
    const float factor = factor_bits == 0 ? 1 : static_cast<float>(static_cast<std::int8_t>(block.factors[i / group]));
    return f16_to_float(block.scale) * factor;
}

float BlockFormat::offset_of(const Block& block, int i) const {
    if (!has_offsets()) return 0;
    const float factor = factor_bits == 0 ? 1 : -static_cast<float>(block.factors[(length + i) / group]);
    return f16_to_float(block.offset) * factor;
}

void BlockFormat::dequantise(const std::byte* row, std::span<float> values) const {
    for (std::int64_t first = 0; first < std::ssize(values); first += length) {
        const Block block = read(row + row_bytes(first));
        for (int i = 0; i < length; ++i)
            values[first + i] = centred_code(block, i) * scale_of(block, i) + offset_of(block, i);
    }
}

void BlockFormat::quantise(std::span<const float> values, std::byte* row) const {
    for (std::int64_t first = 0; first < std::ssize(values); first += length)
        write(quantised(*this, values.subspan(first, length)), row + row_bytes(first));
}

}  // namespace keel
