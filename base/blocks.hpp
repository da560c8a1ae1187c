// ggml's quantised types. A row is whole blocks, and a view of such rows counts bytes, but for the size of a row.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "keel/element_type.hpp"

namespace keel {

inline bool is_block(ElementType type) {
    return type >= ElementType::q4_0;
}

constexpr std::array<ElementType, 10> block_types() {
    using enum ElementType;
    return {q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k, mxfp4, iq4_nl};
}

/// Bits `place` and up of `count` values from `first` on. They lie `step` bits apart, from bit `start` of a block.
struct BitRun {
    int first = 0;
    int count = 0;
    int start = 0;
    int width = 0;
    int place = 0;
    int step = 8;
};

/// The fields of one block, as they are stored. Codes are unsigned.
struct Block {
    static constexpr int longest = 256;
    std::uint16_t scale = 0;
    std::uint16_t offset = 0;
    std::array<std::uint8_t, longest> codes{};
    std::array<std::uint8_t, 16> factors{};  ///< of each group's scale, and then of each group's offset
};

/// weight = (number(code) - zero) * scale + offset, with one scale and one offset for each group.
struct BlockFormat {
    ElementType type = ElementType::q4_0;
    int length = 32;
    int bytes = 0;
    int group = 32;
    int code_bits = 4;
    int zero = 0;
    int scale_at = 0;    ///< a half, or in MXFP4 a byte of exponent
    int offset_at = -1;  ///< a half, where there is one
    int factor_bits = 0;
    std::vector<BitRun> codes;
    std::vector<BitRun> factors;

    bool has_offsets() const { return offset_at >= 0; }
    bool is_table() const { return type == ElementType::mxfp4; }
    int scale_bytes() const { return is_table() ? 1 : 2; }
    std::int64_t row_bytes(std::int64_t elements) const { return elements / length * bytes; }

    /// Whether `quantise` makes this type. The others need a search.
    bool is_direct() const { return factor_bits == 0 && !is_table(); }

    /// Each undoes the other.
    Block read(const std::byte* data) const;
    void write(const Block& block, std::byte* data) const;

    /// Of element `i`. The first is a whole number.
    float centred_code(const Block& block, int i) const;
    float scale_of(const Block& block, int i) const;
    float offset_of(const Block& block, int i) const;

    void dequantise(const std::byte* row, std::span<float> values) const;

    /// By ggml's own rule, so that a cache can move between backends. A block that is not finite gets a scale of NaN.
    void quantise(std::span<const float> values, std::byte* row) const;
};

const BlockFormat& block_format(ElementType type);

}  // namespace keel
