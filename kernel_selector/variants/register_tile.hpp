// The planner of common/fc_bf_tiled.cl, in which each work-item owns a tile of registers. Any device runs it.
#pragma once

#include <algorithm>

#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {

struct RegisterTile {
    Path path = Path::floats;
    Route DeviceFacts::* dot = nullptr;  ///< the device's route to the integer dot product, or none for the twin
    int vector_width = 1;
    int rows = 1;            ///< TILE_M
    int vectors = 1;         ///< TILE_V
    int item_rows = 0;       ///< the most rows that one work-item goes through, where that is more than one tile
    int item_tiles = 1;      ///< tiles of columns that one work-item goes through
    int prefetch_bytes = 0;  ///< for tiles that read each weight once
    int panel_depth = 256;

    /// A gated op gives each of its matrices half of a tile's vectors.
    int vectors_for(const KernelDesc& op) const { return std::max(vectors, op.results()); }
    std::int64_t item_columns(const KernelDesc& op) const {
        return vector_width * vectors_for(op) * item_tiles / op.results();
    }
    /// Whether products of bytes are first summed in 16 bits.
    bool has_short_sums(const DeviceFacts& device) const {
        return dot == &DeviceFacts::avx2 && device.avx2 != Route::avx2_vnni;
    }
    LeftForm left_form(const KernelDesc& op, const DeviceFacts& device) const;
};

/// The tile's constants and its instructions.
void define_tile(Jit& jit, const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device);

/// Adds `item_rows` and the launch's size, for work-groups of `group_columns`.
void share_rows(Launch& launch, const MatmulPlanner& planner, const RegisterTile& tile, std::int64_t group_columns,
                const DeviceFacts& device);

/// A variant of common/fc_bf_tiled.cl. The CPU's other kernels replace its `plan`.
Variant register_tile_variant(OpKind op, std::string_view suffix, const Niche& niche, const RegisterTile& tile);

}  // namespace keel
