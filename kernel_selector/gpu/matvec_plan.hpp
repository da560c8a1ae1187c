// The planner of gpu/fc_bf_tiled_split.cl and gpu/fc_bf_tiled_direct.cl, whose work-items sum by gpu/matvec_sums.cl.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

enum class MatvecKernel { split, direct };

/// How the codes of the weights are loaded.
enum class WeightReads { vectors, image, sub_group_blocks };

struct MatvecTile {
    MatvecKernel kernel = MatvecKernel::split;
    Path path = Path::floats;
    int rows = 1;     ///< TILE_M
    int lanes = 16;   ///< LANES
    int slices = 16;  ///< SLICES
    WeightReads reads = WeightReads::vectors;

    /// Where this is not 0, the step is one launch of about this many work-groups for each compute unit, each of which
    /// stages the row. They keep at most `lanes * slices` work-items, and get the columns that this takes.
    int groups_per_unit = 0;
};

WhyNot why_not_matvec(const MatvecTile& tile, const KernelDesc& op, const DeviceFacts& device);
KernelPlan plan_matvec(const MatvecTile& tile, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
