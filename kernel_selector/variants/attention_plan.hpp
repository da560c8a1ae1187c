// Turns the shape of an attention variant into launches.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

enum class AttentionKernel { stream, split, tiled, local, matrix };

struct AttentionTile {
    AttentionKernel kernel = AttentionKernel::split;
    int vector_width = 1;
    int queries = 1;  ///< TILE_QUERIES
    int keys = 1;     ///< TILE_KEYS, or the team of the split kernel
    int rows = 1;     ///< TILE_M on a CPU
    int lanes = 1;    ///< the work-group of the local kernel, across keys
    int slices = 1;   ///< and across queries
    bool sub_groups = false;
    Route layout = Route::none;  ///< of the matrix kernel

    bool is_portable() const { return kernel == AttentionKernel::split && keys == 1; }
};

WhyNot why_not_attention(const AttentionTile& tile, const OpDesc& op, const DeviceFacts& device);
KernelPlan plan_attention(const AttentionTile& tile, const OpDesc& op, const DeviceFacts& device);

}  // namespace keel
