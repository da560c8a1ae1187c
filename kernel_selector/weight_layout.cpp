#include "kernel_selector/weight_layout.hpp"

#include <algorithm>

#include "base/elements.hpp"

namespace keel {
namespace {

constexpr std::int64_t cache_line = 64;

std::int64_t plane_bytes(std::int64_t rows, int bits) {
    return rows * packed_columns * bits / 8;
}

}  // namespace

bool WeightLayout::has_integer_codes() const {
    if (has_real_zeros || !codebook.empty()) return false;
    return is_integer(codes) || is_block(codes) || codes == ElementType::f4e2m1;
}

int WeightLayout::zero_bits() const {
    return has_real_zeros ? 32 : std::max(bit_width(codes), 4);
}

std::int64_t WeightLayout::scales_offset() const {
    return padded_depth() * packed_columns * code_bits() / 8;
}

std::int64_t WeightLayout::zeros_offset() const {
    const std::int64_t rows = is_block(codes) ? depth / block_format(codes).length : groups();
    return scales_offset() + (is_quantised() ? plane_bytes(rows, bit_width(scales)) : 0);
}

std::int64_t WeightLayout::factors_offset() const {
    const bool has_offsets = is_block(codes) && block_format(codes).has_offsets();
    return has_offsets ? 2 * zeros_offset() - scales_offset() : zeros_offset();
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
