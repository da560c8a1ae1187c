#include "backends/cpu/block_packing.hpp"

#include <cstring>

namespace keel::cpu {
namespace {

using Words = std::array<std::uint32_t, 8>;
constexpr std::int64_t word_bytes = sizeof(std::uint32_t);
constexpr std::uint32_t each_byte = 0x01010101U;

/// Where the high bits of quad `q` lie, after the four words of low nibbles.
struct HighBits {
    int word;
    int shift;
    std::uint32_t mask;
};

HighBits high_bits(int code_bits, int q) {
    const int extra = code_bits - 4;
    return {4 + q * extra / 8, q * extra % 8, ((1U << extra) - 1) * each_byte};
}

/// 32 codes become as many words as a code has bits.
Words pack_codes(int code_bits, const std::uint8_t* codes) {
    Words quads;
    std::memcpy(quads.data(), codes, sizeof quads);
    if (code_bits == 8) return quads;
    Words words{};
    for (int q = 0; q < 8; ++q) {
        const HighBits high = high_bits(code_bits, q);
        words[q / 2] |= (quads[q] & 0xFU * each_byte) << q % 2 * 4;
        words[high.word] |= (quads[q] >> 4 & high.mask) << high.shift;
    }
    return words;
}

void unpack_codes(int code_bits, const Words& words, std::uint8_t* codes) {
    Words quads = words;
    for (int q = 0; code_bits != 8 && q < 8; ++q) {
        const HighBits high = high_bits(code_bits, q);
        quads[q] = (words[q / 2] >> q % 2 * 4 & 0xFU * each_byte) | (words[high.word] >> high.shift & high.mask) << 4;
    }
    std::memcpy(codes, quads.data(), sizeof quads);
}

/// Sixteen factors of 6 bits: two words of low nibbles, and one of high bits.
Words pack_factors(const Block& block) {
    Words words{};
    for (int i = 0; i < std::ssize(block.factors); ++i) {
        words[i / 8] |= (block.factors[i] & 0xFU) << i % 8 * 4;
        words[2] |= static_cast<std::uint32_t>(block.factors[i] >> 4) << i * 2;
    }
    return words;
}

void unpack_factors(const Words& words, Block& block) {
    for (int i = 0; i < std::ssize(block.factors); ++i)
        block.factors[i] = (words[i / 8] >> i % 8 * 4 & 0xFU) | (words[2] >> i * 2 & 3U) << 4;
}

/// A plane is rows of one entry for each column.
std::int64_t place(std::int64_t row, std::int64_t lane, std::int64_t entry_bytes) {
    return (row * packed_columns + lane) * entry_bytes;
}

void put_words(const Words& words, int count, std::int64_t index, std::int64_t lane, std::byte* plane) {
    for (int i = 0; i < count; ++i)
        std::memcpy(plane + place(index * count + i, lane, word_bytes), &words[i], word_bytes);
}

Words get_words(int count, std::int64_t index, std::int64_t lane, const std::byte* plane) {
    Words words{};
    for (int i = 0; i < count; ++i)
        std::memcpy(&words[i], plane + place(index * count + i, lane, word_bytes), word_bytes);
    return words;
}

}  // namespace

BlockTile::BlockTile(const WeightLayout& layout)
    : format(block_format(layout.codes)),
      scales_(layout.scales_offset()),
      offsets_(layout.zeros_offset()),
      factors_(layout.factors_offset()) {}

void BlockTile::put(const Block& block, std::int64_t lane, std::int64_t index, std::byte* tile) const {
    for (std::int64_t first = 0; first < format.length; first += packed_depth_step) {
        put_words(pack_codes(format.code_bits, block.codes.data() + first), format.code_bits,
                  (index * format.length + first) / packed_depth_step, lane, tile);
    }
    std::memcpy(tile + scales_ + place(index, lane, format.scale_bytes()), &block.scale, format.scale_bytes());
    if (format.has_offsets())
        std::memcpy(tile + offsets_ + place(index, lane, sizeof block.offset), &block.offset, sizeof block.offset);
    if (format.factor_bits == 6) put_words(pack_factors(block), 3, index, lane, tile + factors_);
    for (std::int64_t i = 0, count = std::ssize(block.factors); format.factor_bits == 8 && i < count; ++i)
        tile[factors_ + place(index * count + i, lane, 1)] = static_cast<std::byte>(block.factors[i]);
}

Block BlockTile::get(const std::byte* tile, std::int64_t lane, std::int64_t index) const {
    Block block;
    for (std::int64_t first = 0; first < format.length; first += packed_depth_step) {
        const std::int64_t step = (index * format.length + first) / packed_depth_step;
        unpack_codes(format.code_bits, get_words(format.code_bits, step, lane, tile), block.codes.data() + first);
    }
    std::memcpy(&block.scale, tile + scales_ + place(index, lane, format.scale_bytes()), format.scale_bytes());
    if (format.has_offsets())
        std::memcpy(&block.offset, tile + offsets_ + place(index, lane, sizeof block.offset), sizeof block.offset);
    if (format.factor_bits == 6) unpack_factors(get_words(3, index, lane, tile + factors_), block);
    for (std::int64_t i = 0, count = std::ssize(block.factors); format.factor_bits == 8 && i < count; ++i)
        block.factors[i] = std::to_integer<std::uint8_t>(tile[factors_ + place(index * count + i, lane, 1)]);
    return block;
}

}  // namespace keel::cpu
