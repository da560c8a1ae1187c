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
    std::array<std::uint8_t, longest> codes{};  ///< with a grid, the low byte of each index
    std::array<std::uint8_t, 32> factors{};     ///< of each group's scale, and then of each group's offset
    std::array<std::uint8_t, 64> high_bits{};   ///< of each index into a grid
    std::array<std::uint8_t, 32> signs{};
};

/// The IQ types store no codes. An index chooses the low three bits of 4 or 8 codes, and a sign is the fourth bit.
struct IqGrid {
    std::span<const std::uint32_t> points;  ///< a nibble for each code, from the lowest up
    int length = 0;                         ///< of a point
    int high_width = 0;                     ///< the bits of an index after the first 8
    std::vector<BitRun> high_bits;

    /// Each `sign_group` weights have a field of signs. Of 8 bits it has one for each weight, of 7 it leaves out the
    /// last, which makes their parity even, and of 1 it serves all.
    int sign_width = 0;
    int sign_group = 8;
    std::vector<BitRun> signs;
};

/// weight = number(code) * scale * factor + offset. A block has one scale and one offset, and a factor for each group.
/// Packing, the fallback and the kernels know a type only by this description.
struct BlockFormat {
    ElementType type = ElementType::q4_0;
    std::string_view name;  ///< ggml's, in lower case
    int length = 32;
    int bytes = 0;
    int group = 32;

    int code_bits = 4;  ///< with a grid or trits, the whole words that 32 weights fill in a packed tile
    int zero = 0;       ///< number(code) is the code less this. With a table, adding it makes each number unsigned
    bool has_signed_codes = false;  ///< `Block` and packed tiles then hold each with its top bit flipped
    bool has_trits = false;  ///< a byte is a fraction in base 3, and the middle axis of a run goes over its digits
    std::vector<int> table;  ///< number(code) for each code, where that is no subtraction
    std::vector<BitRun> codes;
    IqGrid grid;

    /// f8e8m0 has no NaN here and is halved. With f8e4m3 there is no scale, and the factors are of that type, halved.
    ElementType scale_type = ElementType::f16;
    int scale_at = 0;                     ///< in bytes
    std::vector<BitRun> scattered_scale;  ///< its two bytes, where they are not at `scale_at`
    int offset_at = -1;                   ///< of a half, where there is one

    /// Factors of 8 bits are signed, and the others have `factor_zero` taken off.
    /// Beside an offset, the second half of them multiply that and negate it.
    int factor_bits = 0;
    int factor_zero = 0;
    float odd_factor_unit = 0;  ///< where it is set, a stored f stands for 2f + 1 of these
    std::vector<BitRun> factors;

    bool has_offsets() const { return offset_at >= 0; }
    bool has_grid() const { return grid.length != 0; }
    int scale_bytes() const { return scale_type == ElementType::f16 ? 2 : scale_type == ElementType::f8e8m0 ? 1 : 0; }
    int factor_count() const { return factor_bits == 0 ? 0 : length / group * (has_offsets() ? 2 : 1); }
    std::int64_t row_bytes(std::int64_t elements) const { return elements / length * bytes; }

    /// The bits of the largest number plus `zero`, which is what integer kernels multiply.
    int number_bits() const;

    /// Whether the table is twice the values of FP4.
    bool is_fp4() const;

    /// Whether `quantise` makes this type. The others need a search.
    bool is_direct() const;

    /// Each undoes the other. Of the bytes that stand for the same trits, `write` gives the one that ggml writes.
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
