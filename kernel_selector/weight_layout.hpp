// The packed form of a matmul's constant operand. docs/kernels.md draws it.
#pragma once

#include <cstdint>
#include <string>

#include "base/blocks.hpp"
#include "base/view.hpp"

namespace keel {

/// The outputs whose weights lie side by side, so that one load feeds a vector or a run of GPU lanes.
inline constexpr std::int64_t packed_columns = 16;
/// The depth is padded to a multiple of this.
inline constexpr std::int64_t packed_depth_step = 32;

/// Tiles that lie together, in a buffer that a host laid out.
struct WeightPart {
    std::int64_t first_tile = 0;
    std::int64_t offset = 0;  ///< in bytes
    bool operator==(const WeightPart&) const = default;
};
inline constexpr std::size_t most_weight_parts = 3;

/// Each 32 depths of a grid or of trits have bits that fill no word. These are those that lie in a plane of their own.
int extra_bits(const BlockFormat& format);
/// Whether the factor of 32 depths lies among the bits of their codes, which it rounds up to whole bytes.
bool has_factors_in_steps(const BlockFormat& format);

/// weight(n, k) = (value(code) - zero) * scale, with one zero and one scale for each group along k.
/// A tile of 16 columns holds its codes, then its scales, then its zero points.
/// A tile of one of ggml's types has offsets or extra bits in their place, and then factors.
/// It is as large as its source.
struct WeightLayout {
    /// The source's type. Signed codes and their zero points are kept with the top bit flipped, which makes them
    /// unsigned.
    ElementType codes = ElementType::f32;
    std::int64_t columns = 0;  ///< N
    std::int64_t depth = 0;    ///< K
    std::int64_t group = 0;    ///< 0 means one group for each column
    ElementType scales = ElementType::f32;
    bool has_zero_points = false;
    bool has_real_zeros = false;    ///< the zero points are f32, since some are no codes
    int shared_zero = 0;            ///< the zero point of all groups, where none are stored
    std::vector<float> codebook;    ///< where there is one, it has the value of each code
    std::vector<WeightPart> parts;  ///< with none, the tiles start the buffer
    bool is_unscaled = false;       ///< ggml's 8-bit floats have no scales

    /// Whether there are codes: all but f32, f16 and bf16.
    bool is_quantised() const { return bit_width(codes) <= 8; }

    /// Whether a code less its zero point is a whole number. FP4 counts, since twice its values are whole.
    bool has_integer_codes() const;
    int code_bits() const { return is_block(codes) ? block_format(codes).code_bits : bit_width(codes); }
    int zero_bits() const;
    int scale_bytes() const;

    /// The bits of the unsigned bytes that integer kernels multiply. A table can make them wider than the codes.
    int number_bits() const { return is_block(codes) ? block_format(codes).number_bits() : code_bits(); }

    std::int64_t tiles() const { return ceil_div(columns, packed_columns); }
    std::int64_t padded_depth() const { return round_up(depth, packed_depth_step); }
    std::int64_t groups() const { return group == 0 ? 1 : ceil_div(padded_depth(), group); }

    /// In bytes from the start of a tile.
    std::int64_t scales_offset() const;
    std::int64_t zeros_offset() const;
    std::int64_t factors_offset() const;
    std::int64_t tile_bytes() const;
    std::size_t bytes() const;

    /// In bytes from the start of the buffer.
    std::int64_t tile_offset(std::int64_t tile) const;

    bool operator==(const WeightLayout&) const = default;
};

}  // namespace keel
