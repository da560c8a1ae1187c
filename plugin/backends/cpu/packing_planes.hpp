// The part of cpu::pack that the host still does where a kernel packs the codes.
#pragma once

#include "backends/cpu/packing.hpp"

namespace keel::cpu {

/// What follows the codes in each tile of `pack`, one tile's after another: the scales, zero points and padding.
void pack_planes(const WeightSource& source, const WeightLayout& layout, std::byte* planes, std::int64_t first_column);

}  // namespace keel::cpu
