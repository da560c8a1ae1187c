#include "kernel_selector/gpu/attention_steps.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t wide_load_bits = 128;
constexpr std::int64_t merged_columns = 32;

/// For kernels that are short, and so take as long as their longest chain of loads.
std::int64_t wide_group(const DeviceFacts& device) {
    return device.largest_group >= 256 ? 256 : 64;
}

}  // namespace

bool has_aligned_rows(const TensorView& view) {
    const auto is_aligned = [&](std::int64_t elements) {
        return elements * bit_width(view.type) % wide_load_bits == 0;
    };
    return view.inner_stride() == 1 && is_aligned(view.offset) && is_aligned(view.inner_size()) &&
           std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
}

void plan_bounds(AttentionPlanner& planner, Launch& main, int tile_queries, int tile_keys, const DeviceFacts& device) {
    main.jit.integer("TILE_QUERIES", tile_queries).integer("TILE_KEYS", tile_keys);
    if (!planner.has_mask()) return;
    Launch launch = planner.start("attention_bounds");
    const std::int64_t lines = planner.add_summaries(launch, main, tile_queries, tile_keys);
    launch.jit.integer("TEAM", wide_group(device));
    launch.group_size[0] = wide_group(device);
    launch.groups = {ceil_div(planner.keys(), tile_keys), lines, 1};
    launch.local_memory = wide_group(device) * word_bytes;
    planner.count_operations(launch, 4, tile_keys);
    planner.plan.launches.push_back(std::move(launch));
}

void plan_merge(AttentionPlanner& planner, const KeySplits& splits, const KernelDesc& op, const DeviceFacts& device) {
    const std::int64_t parts = device.has_dedicated_local_memory ? wide_group(device) / merged_columns : 1;
    Launch& launch = planner.plan.launches.emplace_back(Launch{.kernel = "attention_merge"});
    launch.jit.integer("VEC", 1)
        .integer("COLUMNS", merged_columns)
        .integer("PARTS", parts)
        .type("OUTPUT_TYPE", op.output.type)
        .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(planner.arithmetic().types.acc))
        .symbol("STORE_ROUNDING_0", rounding_function(planner.arithmetic().types.store));
    launch.add({splits.partials, static_cast<std::int32_t>(splits.count), output_buffer, view_argument(op.output),
                extent_argument(op.output)});
    launch.group_size[0] = merged_columns * parts;
    launch.groups = {planner.queries() * ceil_div(planner.value_size(), merged_columns), planner.heads(),
                     planner.batches()};
    if (planner.plan.scratch_bytes[splits.partials.index] == 0) launch.groups[0] = 0;
    if (parts > 1) launch.local_memory = (2 * merged_columns + 2) * parts * word_bytes;
    constexpr double operations_per_record = 32;
    launch.operations =
        static_cast<double>(launch.group_count() * merged_columns * splits.count) * operations_per_record;
}

}  // namespace keel
