#include "base/blocks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/floats.hpp"

namespace keel {
namespace {

using enum ElementType;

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

/// The mask of what is left of a value at bit `at`, past the end of its first byte. Only single values can have any.
template <typename Word>
constexpr Word bits_in_next_byte(unsigned at, Word mask) {
    return sizeof(Word) == 1 ? mask >> (8 - at % 8) : 0;
}

/// Calls `visit` with each trit's number, its byte, and its digit there.
template <typename Visit>
void for_each_trit(std::span<const BitRun> runs, const Visit& visit) {
    for (const BitRun& run : runs) {
        const int bytes = run.axes[0].count;
        for (int i = 0; i < bytes * run.axes[1].count; ++i) visit(run.first + i, run.start / 8 + i % bytes, i / bytes);
    }
}

constexpr std::array powers_of_3 = {1, 3, 9, 27, 81, 243};

void read_trits(std::span<const BitRun> runs, const std::byte* data, Block& block) {
    for_each_trit(runs, [&](int i, int byte, int digit) {
        block.codes[i] = std::to_integer<int>(data[byte]) * powers_of_3[digit] % 256 * 3 / 256;
    });
}

/// The fraction is rounded up, so that cutting off gives each digit back.
void write_trits(std::span<const BitRun> runs, const Block& block, std::byte* data) {
    std::array<int, Block::longest> sums{};
    for_each_trit(runs, [&](int i, int byte, int digit) {
        sums[byte] += block.codes[i] * powers_of_3[4 - digit];
        data[byte] = static_cast<std::byte>((sums[byte] * 256 + powers_of_3[5] - 1) / powers_of_3[5]);
    });
}

int grid_code(const IqGrid& grid, const Block& block, int i) {
    const int point = i / grid.length;
    const std::uint32_t ranks = grid.points[block.codes[point] | block.high_bits[point] << 8];
    unsigned signs = block.signs[i / grid.sign_group];
    if (grid.sign_width == 7) signs |= std::popcount(signs) % 2U << 7;
    const unsigned sign = grid.sign_width == 1 ? signs : signs >> i % 8 & 1U;
    return static_cast<int>((ranks >> i % grid.length * 4 & 7U) | sign << 3);
}

/// As ggml reads it: with no sign, with zero for the usual NaN, and with a number for the other.
float halved_e4m3(std::uint8_t bits) {
    constexpr float past_largest = 480;
    return (bits == 0x7F ? 0 : bits == 0xFF ? past_largest : f8e4m3_to_float(bits & 0x7F)) / 2;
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

void read_runs(std::span<const BitRun> runs, const std::byte* data, std::uint8_t* values) {
    for_each_word(runs, [=](int index, unsigned at, int place, auto mask) {
        add_bits(data + at / 8, at % 8, values + index, place, mask);
        if (const auto rest = bits_in_next_byte(at, mask))
            add_bits(data + at / 8 + 1, 0, values + index, place + 8 - at % 8, rest);
    });
}

void write_runs(std::span<const BitRun> runs, const std::uint8_t* values, std::byte* data) {
    for_each_word(runs, [=](int index, unsigned at, int place, auto mask) {
        add_bits(values + index, place, data + at / 8, at % 8, mask);
        if (const auto rest = bits_in_next_byte(at, mask))
            add_bits(values + index, place + 8 - at % 8, data + at / 8 + 1, 0, rest);
    });
}

int BlockFormat::number_bits() const {
    if (table.empty()) return has_trits ? 2 : code_bits;
    return static_cast<int>(std::bit_width(static_cast<unsigned>(std::ranges::max(table) + zero)));
}

bool BlockFormat::is_direct() const {
    return length == 32 && scale_type == f16;
}

bool BlockFormat::is_fp4() const {
    return std::ranges::equal(table, f4e2m1_values, {}, [](int number) { return static_cast<float>(number) / 2; });
}

Block BlockFormat::read(const std::byte* data) const {
    Block block;
    if (scattered_scale.empty()) std::memcpy(&block.scale, data + scale_at, scale_bytes());
    read_runs(scattered_scale, data, reinterpret_cast<std::uint8_t*>(&block.scale));
    if (has_offsets()) std::memcpy(&block.offset, data + offset_at, sizeof block.offset);
    has_trits ? read_trits(codes, data, block) : read_runs(codes, data, block.codes.data());
    read_runs(grid.high_bits, data, block.high_bits.data());
    read_runs(grid.signs, data, block.signs.data());
    read_runs(factors, data, block.factors.data());
    if (has_signed_codes) flip_signs(*this, block);
    return block;
}

void BlockFormat::write(const Block& block, std::byte* data) const {
    std::fill_n(data, bytes, std::byte{0});
    if (scattered_scale.empty()) std::memcpy(data + scale_at, &block.scale, scale_bytes());
    write_runs(scattered_scale, reinterpret_cast<const std::uint8_t*>(&block.scale), data);
    if (has_offsets()) std::memcpy(data + offset_at, &block.offset, sizeof block.offset);
    Block stored = block;
    if (has_signed_codes) flip_signs(*this, stored);
    has_trits ? write_trits(codes, stored, data) : write_runs(codes, stored.codes.data(), data);
    write_runs(grid.high_bits, block.high_bits.data(), data);
    write_runs(grid.signs, block.signs.data(), data);
    write_runs(factors, block.factors.data(), data);
}

float BlockFormat::centred_code(const Block& block, int i) const {
    const int code = has_grid() ? grid_code(grid, block, i) : block.codes[i];
    return static_cast<float>(table.empty() ? code - zero : table[code]);
}

float BlockFormat::scale_of(const Block& block, int i) const {
    if (scale_type == f8e8m0) return std::ldexp(1.0F, block.scale - 128);
    if (scale_type == f8e4m3) return halved_e4m3(block.factors[i / group]);
    if (odd_factor_unit != 0)
        return f16_to_float(block.scale) * static_cast<float>(2 * block.factors[i / group] + 1) * odd_factor_unit;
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
