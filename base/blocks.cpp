#include "base/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/floats.hpp"

namespace keel {
namespace {

using enum ElementType;

constexpr int bit(int byte, int shift = 0) {
    return byte * 8 + shift;
}

/// The first half of each `2 * bytes` codes lies in the low nibbles of as many bytes, and the second in the high ones.
constexpr BitRun nibbles(int byte, int bytes = 16, int repeats = 1) {
    return {bit(byte), 4, {{{bytes, 8}, {2, 4}, {repeats, bit(bytes)}}}};
}

constexpr BitRun fifth_bits(int byte) {
    return {bit(byte), 1, {{{8, 1}, {4, 8}}}, 4};
}

/// Of Q4_K and Q5_K, for eight scales and eight offsets. The last four of each keep their high bits beside the first.
std::vector<BitRun> scale_and_offset_factors() {
    constexpr std::array<BitAxis, 3> four = {{{4, 8}}};
    return {{bit(4), 6, four, 0, 0}, {bit(12), 4, four, 0, 4},     {bit(4, 6), 2, four, 4, 4},
            {bit(8), 6, four, 0, 8}, {bit(12, 4), 4, four, 0, 12}, {bit(8, 6), 2, four, 4, 12}};
}

/// In the order of ElementType.
const std::vector<BlockFormat>& formats() {
    static const std::vector<BlockFormat> all = {
        {.type = q4_0, .name = "q4_0", .bytes = 18, .zero = 8, .codes = {nibbles(2)}},
        {.type = q4_1, .name = "q4_1", .bytes = 20, .codes = {nibbles(4)}, .offset_at = 2},
        {.type = q5_0, .name = "q5_0", .bytes = 22, .code_bits = 5, .zero = 16, .codes = {nibbles(6), fifth_bits(2)}},
        {.type = q5_1,
         .name = "q5_1",
         .bytes = 24,
         .code_bits = 5,
         .codes = {nibbles(8), fifth_bits(4)},
         .offset_at = 2},
        {.type = q8_0,
         .name = "q8_0",
         .bytes = 34,
         .code_bits = 8,
         .zero = 128,
         .has_signed_codes = true,
         .codes = {{bit(2), 8, {{{32, 8}}}}}},
        {.type = q4_k,
         .name = "q4_k",
         .length = 256,
         .bytes = 144,
         .codes = {nibbles(16, 32, 4)},
         .offset_at = 2,
         .factor_bits = 6,
         .factors = scale_and_offset_factors()},
        {.type = q5_k,
         .name = "q5_k",
         .length = 256,
         .bytes = 176,
         .code_bits = 5,
         .codes = {nibbles(48, 32, 4), {bit(16), 1, {{{32, 8}, {8, 1}}}, 4}},
         .offset_at = 2,
         .factor_bits = 6,
         .factors = scale_and_offset_factors()},
        {.type = q6_k,
         .name = "q6_k",
         .length = 256,
         .bytes = 210,
         .group = 16,
         .code_bits = 6,
         .zero = 32,
         .codes = {nibbles(0, 64, 2), {bit(128), 2, {{{32, 8}, {4, 2}, {2, bit(32)}}}, 4}},
         .scale_at = 208,
         .factor_bits = 8,
         .factors = {{bit(192), 8, {{{16, 8}}}}}},
        {.type = mxfp4,
         .name = "mxfp4",
         .bytes = 17,
         .zero = 12,
         .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
         .codes = {nibbles(1)},
         .scale_type = f8e8m0},
        {.type = iq4_nl,
         .name = "iq4_nl",
         .bytes = 18,
         .zero = 128,
         .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
         .codes = {nibbles(2)}},
        {.type = q3_k,
         .name = "q3_k",
         .length = 256,
         .bytes = 110,
         .group = 16,
         .code_bits = 3,
         .zero = 4,
         .codes = {{bit(32), 2, {{{32, 8}, {4, 2}, {2, bit(32)}}}}, {bit(0), 1, {{{32, 8}, {8, 1}}}, 2}},
         .scale_at = 108,
         .factor_bits = 6,
         .factor_zero = 32,
         .factors = {nibbles(96, 8), {bit(104), 2, {{{4, 8}, {4, 2}}}, 4}}},
    };
    return all;
}

/// Calls `move` with a value's number, the bit at which it lies, and a mask with the run's bits in each of its bytes.
template <typename Word, typename Move>
void for_each_word(const BitRun run, const Move& move) {
    const auto mask = static_cast<Word>(((1U << run.width) - 1) * 0x01010101U);
    const auto [inner, middle, outer] = run.axes;
    int index = run.first;
    for (int z = 0; z < outer.count; ++z) {
        for (int y = 0; y < middle.count; ++y, index += inner.count) {
            const int start = run.start + z * outer.stride + y * middle.stride;
            for (int x = 0; x < inner.count; x += int{sizeof(Word)})
                move(index + x, static_cast<unsigned>(start + x * inner.stride), run.place, mask);
        }
    }
}

/// Four values at a time where they lie in neighbouring bytes, since this is most of the time that a model takes to
/// load.
template <typename Move>
void for_each_word(std::span<const BitRun> runs, const Move& move) {
    for (const BitRun& run : runs) {
        const bool has_words = run.axes[0].stride == 8 && run.axes[0].count % 4 == 0;
        has_words ? for_each_word<std::uint32_t>(run, move) : for_each_word<std::uint8_t>(run, move);
    }
}

template <typename Word>
void add_bits(const void* from, unsigned from_shift, void* to, unsigned to_shift, Word mask) {
    Word source = 0;
    Word target = 0;
    std::memcpy(&source, from, sizeof source);
    std::memcpy(&target, to, sizeof target);
    target |= (source >> from_shift & mask) << to_shift;
    std::memcpy(to, &target, sizeof target);
}

void flip_signs(const BlockFormat& format, Block& block) {
    const auto top_bit = static_cast<std::uint8_t>(format.zero);
    for (std::uint8_t& code : std::span(block.codes).first(format.length)) code ^= top_bit;
}

/// The extreme gets the first code. The scale is then fitted to the codes by least squares, weighted by x squared.
Block quantised_to_table(const std::vector<int>& table, std::span<const float> values) {
    const auto number = [&](std::size_t code) { return static_cast<float>(table[code]); };
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
        return {.scale = float_to_f16(std::numeric_limits<float>::quiet_NaN())};
    constexpr float least_extreme = 1e-15F;
    const float extreme = std::ranges::max(values, {}, [](float x) { return std::fabs(x); });
    const float inverse = std::fabs(extreme) < least_extreme ? 0 : 1 / (extreme / number(0));
    Block block;
    float products = 0;
    float squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const float x = values[i];
        std::uint8_t& code = block.codes[i];
        while (code + 1U < table.size() && x * inverse >= (number(code) + number(code + 1)) / 2) ++code;
        products += x * x * number(code) * x;
        squares += x * x * number(code) * number(code);
    }
    block.scale = float_to_f16(inverse == 0 ? 0 : products / squares);
    return block;
}

Block quantised(const BlockFormat& format, std::span<const float> values) {
    if (!format.table.empty()) return quantised_to_table(format.table, values);
    const auto [least, most] = std::ranges::minmax(values);
    const float extreme = std::ranges::max(values, {}, [](float x) { return std::fabs(x); });
    const auto zero = static_cast<float>(format.zero);
    const auto highest = static_cast<float>((1 << format.code_bits) - 1);
    const float offset = format.has_offsets() ? least : 0;
    float scale = format.has_signed_codes ? std::fabs(extreme) / (zero - 1)
                  : format.has_offsets()  ? (most - least) / highest
                                          : extreme / -zero;
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
        scale = std::numeric_limits<float>::quiet_NaN();

    Block block{.scale = float_to_f16(scale), .offset = float_to_f16(offset)};
    // Ties fall as on ggml's x86 path, which divides only once for Q8_0.
    float inverse = 0;
    if (scale != 0) inverse = format.has_signed_codes ? (zero - 1) / std::fabs(extreme) : 1 / scale;
    for (int i = 0; i < format.length; ++i) {
        const float steps = (values[i] - offset) * inverse;
        const float code = format.has_signed_codes ? std::nearbyint(steps) + zero : steps + (zero + 0.5F);
        block.codes[i] = static_cast<std::uint8_t>(code > 0 ? std::min(code, highest) : 0);
    }
    return block;
}

}  // namespace

std::vector<ElementType> block_types() {
    std::vector<ElementType> types;
    for (const BlockFormat& format : formats()) types.push_back(format.type);
    return types;
}

const BlockFormat& block_format(ElementType type) {
    return formats().at(static_cast<std::size_t>(type) - static_cast<std::size_t>(q4_0));
}

void read_runs(std::span<const BitRun> runs, const std::byte* data, std::uint8_t* values) {
    for_each_word(runs, [=](int index, unsigned at, int place, auto mask) {
        add_bits(data + at / 8, at % 8, values + index, place, mask);
    });
}

void write_runs(std::span<const BitRun> runs, const std::uint8_t* values, std::byte* data) {
    for_each_word(runs, [=](int index, unsigned at, int place, auto mask) {
        add_bits(values + index, place, data + at / 8, at % 8, mask);
    });
}

bool BlockFormat::is_fp4() const {
    return std::ranges::equal(table, f4e2m1_values, {}, [](int number) { return static_cast<float>(number) / 2; });
}

Block BlockFormat::read(const std::byte* data) const {
    Block block;
    std::memcpy(&block.scale, data + scale_at, scale_bytes());
    if (has_offsets()) std::memcpy(&block.offset, data + offset_at, sizeof block.offset);
    read_runs(codes, data, block.codes.data());
    read_runs(factors, data, block.factors.data());
    if (has_signed_codes) flip_signs(*this, block);
    return block;
}

void BlockFormat::write(const Block& block, std::byte* data) const {
    std::fill_n(data, bytes, std::byte{0});
    std::memcpy(data + scale_at, &block.scale, scale_bytes());
    if (has_offsets()) std::memcpy(data + offset_at, &block.offset, sizeof block.offset);
    Block stored = block;
    if (has_signed_codes) flip_signs(*this, stored);
    write_runs(codes, stored.codes.data(), data);
    write_runs(factors, block.factors.data(), data);
}

float BlockFormat::centred_code(const Block& block, int i) const {
    return static_cast<float>(table.empty() ? block.codes[i] - zero : table[block.codes[i]]);
}

float BlockFormat::scale_of(const Block& block, int i) const {
    if (scale_type == f8e8m0) return std::ldexp(1.0F, block.scale - 128);
    const int factor = factor_bits == 0 ? 1 : static_cast<std::int8_t>(block.factors[i / group]) - factor_zero;
    return f16_to_float(block.scale) * static_cast<float>(factor);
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
