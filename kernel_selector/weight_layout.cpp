#include "kernel_selector/weight_layout.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace keel {
namespace {

constexpr std::int64_t cache_line = 64;

std::int64_t plane_bytes(std::int64_t rows, int bits) {
    return rows * packed_columns * bits / 8;
}

int grid_step_bits(const IqGrid& grid) {
    return 32 / grid.length * (8 + grid.high_width) + 32 / grid.sign_group * grid.sign_width;
}

}  // namespace

int extra_bits(const BlockFormat& format) {
    // Eight trits take 13 bits. Beside signs of 7 bits, the word of signs has room for the rest.
    if (format.has_trits) return 4 * 13 - 32;
    if (!format.has_grid() || format.grid.sign_width == 7) return 0;
    return (grid_step_bits(format.grid) + 7) / 8 * 8 - 32 * format.code_bits;
}

bool has_factors_in_steps(const BlockFormat& format) {
    return format.has_grid() && grid_step_bits(format.grid) % 8 != 0;
}

bool WeightLayout::has_integer_codes() const {
    if (has_real_zeros || !codebook.empty()) return false;
    return is_integer(codes) || is_block(codes) || codes == ElementType::f4e2m1;
}

int WeightLayout::zero_bits() const {
    return has_real_zeros ? 32 : std::max(bit_width(codes), 4);
}

int WeightLayout::scale_bytes() const {
    return is_unscaled ? 0 : is_block(codes) ? block_format(codes).scale_bytes() : bit_width(scales) / 8;
}

std::int64_t WeightLayout::scales_offset() const {
    return padded_depth() * packed_columns * code_bits() / 8;
}

std::int64_t WeightLayout::zeros_offset() const {
    const std::int64_t rows = is_block(codes) ? depth / block_format(codes).length : groups();
    return scales_offset() + (is_quantised() ? plane_bytes(rows, 8 * scale_bytes()) : 0);
}

std::int64_t WeightLayout::factors_offset() const {
    if (!is_block(codes)) return zeros_offset();
    const BlockFormat& format = block_format(codes);
    if (format.has_offsets()) return zeros_offset() + plane_bytes(depth / format.length, 16);
    return zeros_offset() + plane_bytes(depth / packed_depth_step, extra_bits(format));
}

std::int64_t WeightLayout::tile_bytes() const {
    if (is_block(codes)) return packed_columns * block_format(codes).row_bytes(depth);
    return round_up(zeros_offset() + (has_zero_points ? plane_bytes(groups(), zero_bits()) : 0), cache_line);
}

std::int64_t WeightLayout::tile_offset(std::int64_t tile) const {
    WeightPart found;
    for (const WeightPart& part : parts) found = part.first_tile <= tile ? part : found;
    return found.offset + (tile - found.first_tile) * tile_bytes();
}

std::size_t WeightLayout::bytes() const {
    return static_cast<std::size_t>(tiles() * tile_bytes());
}

}  // namespace keel
