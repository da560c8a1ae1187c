// Moves one block of ggml's types into a packed tile, and back. docs/kernels.md draws the planes.
#pragma once

#include "base/blocks.hpp"
#include "kernel_selector/weight_layout.hpp"

namespace keel::cpu {

class BlockTile {
public:
    explicit BlockTile(const WeightLayout& layout);

    /// Block number `index` of the tile's column `lane`.
    void put(const Block& block, std::int64_t lane, std::int64_t index, std::byte* tile) const;
    Block get(const std::byte* tile, std::int64_t lane, std::int64_t index) const;

    const BlockFormat& format;

private:
    std::int64_t scales_;
    std::int64_t offsets_;
    std::int64_t factors_;
};

}  // namespace keel::cpu
