#include "backends/cpu/block_steps.hpp"

#include <utility>

#include "kernel_selector/weight_layout.hpp"

namespace keel::cpu {
namespace {

constexpr int octets = 4;
constexpr int trits_high_width = 5;  // eight trits are a number of 13 bits
constexpr int spare_nibble = 28;     // of a word of signs, where each eight weights have seven

constexpr std::uint32_t bits_of(std::uint32_t word, int first, int width) {
    return word >> first & ((1U << width) - 1);
}

/// A sign lies in the nibble that its weight has in a word of 4-bit codes.
constexpr int nibble_of(int weight) {
    return weight % 4 * 2 + weight / 4;
}

constexpr auto spread_signs = [] {
    std::array<std::uint32_t, 256> spread{};
    for (std::uint32_t signs = 0; signs < spread.size(); ++signs) {
        for (int weight = 0; weight < 8; ++weight) spread[signs] |= bits_of(signs, weight, 1) << 4 * nibble_of(weight);
    }
    return spread;
}();

PackedStep pack_trits(const Block& block, int step) {
    PackedStep packed;
    for (int octet = 0; octet < octets; ++octet) {
        std::uint32_t number = 0;
        for (int i = 7; i >= 0; --i) number = 3 * number + block.codes[32 * step + 8 * octet + i];
        packed.words[0] |= bits_of(number, 0, 8) << 8 * octet;
        packed.extra |= number >> 8 << trits_high_width * octet;
    }
    return packed;
}

void read_trits(const PackedStep& packed, int step, Block& block) {
    for (int octet = 0; octet < octets; ++octet) {
        std::uint32_t number = bits_of(packed.words[0], 8 * octet, 8) |
                               bits_of(packed.extra, trits_high_width * octet, trits_high_width) << 8;
        for (int i = 0; i < 8; ++i, number /= 3) block.codes[32 * step + 8 * octet + i] = number % 3;
    }
}

/// Seven signs are kept as their running parities, whose differences give all eight.
std::uint32_t pack_signs(const IqGrid& grid, const Block& block, int step) {
    std::uint32_t word = 0;
    for (int octet = 0; octet < octets; ++octet) word |= spread_signs[block.signs[step * octets + octet]] << octet;
    if (grid.sign_width == 8) return word;
    for (int shift = 4; shift < 32; shift *= 2) word ^= word << shift;
    return bits_of(word, 0, spare_nibble);
}

void read_signs(const IqGrid& grid, std::uint32_t word, int step, Block& block) {
    if (grid.sign_width == 7) word ^= word << 4;
    for (int octet = 0; octet < octets; ++octet) {
        for (int weight = 0; weight < grid.sign_width; ++weight)
            block.signs[step * octets + octet] |= bits_of(word, 4 * nibble_of(weight) + octet, 1) << weight;
    }
}

/// IQ2_XS has an index of 9 bits at each end of both its words, where one load finds it, and 14 signs between them.
bool has_whole_indices(const IqGrid& grid) {
    return grid.sign_width == 7 && grid.high_width > 0;
}

PackedStep pack_whole_indices(const IqGrid& grid, const Block& block, int step) {
    const std::uint32_t signs = pack_signs(grid, block, step);
    PackedStep packed;
    for (int i = 0; i < octets; ++i) {
        const std::uint32_t index = block.codes[step * octets + i] | block.high_bits[step * octets + i] << 8;
        packed.words[i / 2] |= i % 2 == 0 ? index | bits_of(signs, 7 * i, 14) << 9 : index << 23;
    }
    return packed;
}

void read_whole_indices(const IqGrid& grid, const PackedStep& packed, int step, Block& block) {
    read_signs(grid, bits_of(packed.words[0], 9, 14) | bits_of(packed.words[1], 9, 14) << 14, step, block);
    for (int i = 0; i < octets; ++i) {
        block.codes[step * octets + i] = bits_of(packed.words[i / 2], i % 2 * 23, 8);
        block.high_bits[step * octets + i] = bits_of(packed.words[i / 2], i % 2 * 23 + 8, 1);
    }
}

}  // namespace

// The extra bits are the high bits of the indices, then signs of one bit, and then a factor.
PackedStep pack_step(const BlockFormat& format, const Block& block, int step) {
    const IqGrid& grid = format.grid;
    if (format.has_trits) return pack_trits(block, step);
    if (has_whole_indices(grid)) return pack_whole_indices(grid, block, step);
    const int points = 32 / grid.length;
    const int single_signs = grid.sign_width == 1 ? 32 / grid.sign_group : 0;
    PackedStep packed;
    int used = 0;
    for (int i = 0; i < points; ++i, used += grid.high_width) {
        packed.words[i / 4] |= std::uint32_t{block.codes[step * points + i]} << i % 4 * 8;
        packed.extra |= std::uint32_t{block.high_bits[step * points + i]} << used;
    }
    for (int i = 0; i < single_signs; ++i, ++used)
        packed.extra |= std::uint32_t{block.signs[step * single_signs + i]} << used;
    if (has_factors_in_steps(format)) packed.extra |= std::uint32_t{block.factors[step]} << used;
    if (grid.sign_width > 1) packed.words[points / 4] = pack_signs(grid, block, step);
    if (grid.sign_width == 7) packed.words[points / 4] |= std::exchange(packed.extra, 0) << spare_nibble;
    return packed;
}

void read_step(const BlockFormat& format, const PackedStep& packed, int step, Block& block) {
    const IqGrid& grid = format.grid;
    if (format.has_trits) return read_trits(packed, step, block);
    if (has_whole_indices(grid)) return read_whole_indices(grid, packed, step, block);
    const int points = 32 / grid.length;
    const int single_signs = grid.sign_width == 1 ? 32 / grid.sign_group : 0;
    const std::uint32_t extra = grid.sign_width == 7 ? packed.words[points / 4] >> spare_nibble : packed.extra;
    int used = 0;
    for (int i = 0; i < points; ++i, used += grid.high_width) {
        block.codes[step * points + i] = bits_of(packed.words[i / 4], i % 4 * 8, 8);
        block.high_bits[step * points + i] = bits_of(extra, used, grid.high_width);
    }
    for (int i = 0; i < single_signs; ++i, ++used) block.signs[step * single_signs + i] = bits_of(extra, used, 1);
    if (has_factors_in_steps(format)) block.factors[step] = bits_of(extra, used, format.factor_bits);
    if (grid.sign_width > 1) read_signs(grid, packed.words[points / 4], step, block);
}

}  // namespace keel::cpu
