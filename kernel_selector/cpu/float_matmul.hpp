#pragma once

#include "kernel_selector/variants/register_tile.hpp"

namespace keel {

inline constexpr int run_depth = 128;  ///< RUN_DEPTH in common/tile_float.cl

/// The planner of cpu/fc_bf_tiled_panel.cl.
KernelPlan plan_float_panel(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device);

/// The same kernel with bf16 products, for bf16 weights.
Variant bf16_panel_variant();

}  // namespace keel
