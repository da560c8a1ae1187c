// What the GPU's planners of attention share.
#pragma once

#include "kernel_selector/gpu/half_matrix.hpp"
#include "kernel_selector/variants/attention_plan.hpp"

namespace keel {

/// The variant of attention_flash.cl for one matrix unit, with work-groups of this many queries.
Variant flash_attention_variant(const HalfLayout& layout, int queries);

/// Whether each row starts at a multiple of 16 bytes, and its elements lie together.
bool has_aligned_rows(const TensorView& view);

/// Defines the tile for `main`, and under a mask adds attention_bounds.cl.
void plan_bounds(AttentionPlanner& planner, Launch& main, int tile_queries, int tile_keys, const DeviceFacts& device);

/// attention_merge.cl. With no records it has no work, and is there so that a longer context builds no program.
void plan_merge(AttentionPlanner& planner, const KeySplits& splits, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
