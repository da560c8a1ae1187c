// The bits that 32 weights of a grid or of trits have in a packed tile. formats/grid.cl and formats/trits.cl read them.
#pragma once

#include <array>
#include <cstdint>

#include "base/blocks.hpp"

namespace keel::cpu {

struct PackedStep {
    std::array<std::uint32_t, 3> words{};  ///< as many as the format's `code_bits`
    std::uint32_t extra = 0;               ///< as many bits as `extra_bits` says
};

/// Of step number `step` in a block. `read_step` undoes it, into a block that is zero there.
PackedStep pack_step(const BlockFormat& format, const Block& block, int step);
void read_step(const BlockFormat& format, const PackedStep& packed, int step, Block& block);

}  // namespace keel::cpu
