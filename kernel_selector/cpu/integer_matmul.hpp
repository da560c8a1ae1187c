#pragma once

#include "kernel_selector/variants/register_tile.hpp"

namespace keel {

/// The planner of cpu/fc_bf_tiled_codes.cl.
KernelPlan plan_integer_panel(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
