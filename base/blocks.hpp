// ggml's quantised types. A row is whole blocks, and a view of such rows counts bytes, but for the size of a row.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "keel/element_type.hpp"

namespace keel {

inline bool is_block(ElementType type) {
    return type >= ElementType::q4_0;
}

std::vector<ElementType> block_types();

/// In a block's description, a stride is whole bytes or stays within one byte.
struct BitAxis {
    int count = 1;
    int stride = 0;  ///< in bits
};

/// A strided view of bits. Each of its elements is `width` bits of one value, from bit `place` of that value up.
struct BitRun {
    int start = 0;  ///< in bits
    int width = 0;
    std::array<BitAxis, 3> axes;  ///< innermost first
    int place = 0;
    int first = 0;  ///< the value that its first element belongs to
};

/// Both add their bits to those that are there, so the target must be zero before.
void read_runs(std::span<const BitRun> runs, const std::byte* data, std::uint8_t* values);
void write_runs(std::span<const BitRun> runs, const std::uint8_t* values, std::byte* data);

/// The fields of one block, as they are stored. Codes are unsigned.
struct Block {
    static constexpr int longest = 256;
    std::uint16_t scale = 0;
    std::uint16_t offset = 0;
    std::array<std::uint8_t, longest> codes{};
    std::array<std::uint8_t, 16> factors{};  ///< of each group's scale, and then of each group's offset
};

/// weight = number(code) * scale * factor + offset. A block has one scale and one offset, and a factor for each group.
/// Packing, the fallback and the kernels know a type only by this description.
struct BlockFormat {
    ElementType type = ElementType::q4_0;
    std::string_view name;  ///< ggml's, in lower case
    int length = 32;
    int bytes = 0;
    int group = 32;

    int code_bits = 4;
    int zero = 0;  ///< number(code) is the code less this. With a table, adding it makes each number unsigned
    bool has_signed_codes = false;  ///< `Block` and packed tiles then hold each with its top bit flipped
    std::vector<int> table;         ///< number(code) for each of 16 codes, where that is no subtraction
    std::vector<BitRun> codes;

    ElementType scale_type = ElementType::f16;  ///< or f8e8m0, which has no NaN here and is halved
    int scale_at = 0;                           ///< in bytes
    int offset_at = -1;                         ///< of a half, where there is one

    /// A block of 256 has 16 factors. Those of 8 bits are signed, and those of 6 have `factor_zero` taken off.
    /// Beside an offset, the last 8 multiply that and negate it.
    int factor_bits = 0;
    int factor_zero = 0;
    std::vector<BitRun> factors;

    bool has_offsets() const { return offset_at >= 0; }
    int scale_bytes() const { return scale_type == ElementType::f16 ? 2 : 1; }
    std::int64_t row_bytes(std::int64_t elements) const { return elements / length * bytes; }

    /// Whether the table is twice the values of FP4, which is the one table that the packed decoders have.
    bool is_fp4() const;

    /// Whether `quantise` makes this type. The others need a search.
    bool is_direct() const { return length == 32 && code_bits >= 4 && scale_type == ElementType::f16; }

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
