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

}  // namespace

// The extra bits are the high bits of the indices, then signs of one bit, and then a factor.
PackedStep pack_step(const BlockFormat& format, const Block& block, int step) {
    if (format.has_trits) return pack_trits(block, step);
    const IqGrid& grid = format.grid;
    const int points = 32 / grid.length;
    const int signs = 32 / grid.sign_group;
    PackedStep packed;
    std::uint32_t& sign_word = packed.words[points / 4];
    int used = 0;
    for (int i = 0; i < points; ++i, used += grid.high_width) {
        packed.words[i / 4] |= std::uint32_t{block.codes[step * points + i]} << i % 4 * 8;
        packed.extra |= std::uint32_t{block.high_bits[step * points + i]} << used;
    }
    for (int i = 0; i < signs; ++i) {
        if (grid.sign_width == 1) packed.extra |= std::uint32_t{block.signs[step * signs + i]} << used++;
        if (grid.sign_width > 1) sign_word |= spread_signs[block.signs[step * signs + i]] << i;
    }
    if (has_factors_in_steps(format)) packed.extra |= std::uint32_t{block.factors[step]} << used;
    if (grid.sign_width == 7) sign_word |= std::exchange(packed.extra, 0) << spare_nibble;
    return packed;
}

void read_step(const BlockFormat& format, const PackedStep& packed, int step, Block& block) {
    if (format.has_trits) return read_trits(packed, step, block);
    const IqGrid& grid = format.grid;
    const int points = 32 / grid.length;
    const int signs = 32 / grid.sign_group;
    const std::uint32_t sign_word = packed.words[points / 4];
    const std::uint32_t extra = grid.sign_width == 7 ? sign_word >> spare_nibble : packed.extra;
    int used = 0;
    for (int i = 0; i < points; ++i, used += grid.high_width) {
        block.codes[step * points + i] = bits_of(packed.words[i / 4], i % 4 * 8, 8);
        block.high_bits[step * points + i] = bits_of(extra, used, grid.high_width);
    }
    for (int i = 0; i < signs; ++i) {
        std::uint8_t& field = block.signs[step * signs + i];
        if (grid.sign_width == 1) field = bits_of(extra, used++, 1);
        for (int weight = 0; grid.sign_width > 1 && weight < grid.sign_width; ++weight)
            field |= bits_of(sign_word, 4 * nibble_of(weight) + i, 1) << weight;
    }
    if (has_factors_in_steps(format)) block.factors[step] = bits_of(extra, used, format.factor_bits);
}

}  // namespace keel::cpu
