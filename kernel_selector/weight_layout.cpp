#include "kernel_selector/weight_layout.hpp"

namespace keel {
namespace {

constexpr std::int64_t cache_line = 64;

std::int64_t plane_bytes(std::int64_t rows, ElementType type) {
    return rows * packed_columns * bit_width(type) / 8;
}

}  // namespace

std::int64_t WeightLayout::scales_offset() const {
    return plane_bytes(padded_depth(), codes);
}

std::int64_t WeightLayout::zeros_offset() const {
    return scales_offset() + (is_quantised() ? plane_bytes(groups(), scales) : 0);
}

std::int64_t WeightLayout::tile_bytes() const {
    return round_up(zeros_offset() + (has_zero_points ? plane_bytes(groups(), codes) : 0), cache_line);
}

std::size_t WeightLayout::bytes() const {
    return static_cast<std::size_t>(tiles() * tile_bytes());
}

}  // namespace keel
