// The CPU's integer matmul of many rows.
#include "kernel_selector/cpu/integer_matmul.hpp"

namespace keel {
namespace {

// AVX2 sums two products of up to 255 times this in 16 bits, and would saturate.
constexpr int largest_weight_in_short_sums = 64;
constexpr int signed_zero = 128;
// With fewer, the cores would wait long for the last one.
constexpr std::int64_t items_per_core = 64;

/// The largest magnitude of a weight's number, less its zero point.
int largest_weight(const WeightLayout& weights) {
    if (weights.has_zero_points) return (1 << weights.zero_bits()) - 1;
    const ElementType type = weights.codes == ElementType::f4e2m1 ? ElementType::mxfp4 : weights.codes;
    if (is_block(type) && !block_format(type).table.empty())
        return std::max(std::ranges::max(block_format(type).table), -std::ranges::min(block_format(type).table));
    return std::max(weights.shared_zero, (1 << weights.number_bits()) - 1 - weights.shared_zero);
}

/// Whether the weights still fit their operand without their zero points. Those with offsets have none to lose.
bool can_centre(const WeightLayout& weights, bool has_short_sums) {
    if (is_block(weights.codes) && block_format(weights.codes).has_offsets()) return false;
    if (has_short_sums) return largest_weight(weights) <= largest_weight_in_short_sums;
    return largest_weight(weights) < signed_zero || (!weights.has_zero_points && weights.shared_zero == signed_zero);
}

}  // namespace

KernelPlan plan_integer_panel(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    LeftForm form = tile.left_form(op, device);
    form.for_panel = true;
    form.centred = form.wide_codes || can_centre(op.weights, tile.has_short_sums(device));
    MatmulPlanner planner(tile.path, op, device, form);
    Launch launch = planner.begin("fc_bf_tiled_codes", planner.prepare_left());
    define_tile(launch.jit, tile, op, device);
    launch.jit.integer("ITEM_ROWS", round_up(tile.item_rows, tile.rows))
        .integer("ITEM_TILES", tile.item_tiles)
        .integer("PANEL_DEPTH", tile.panel_depth)
        .integer("LARGEST_WEIGHT", largest_weight(op.weights));
    const std::int64_t tile_columns = tile.item_columns(op) / tile.item_tiles;
    const std::int64_t tiles =
        ceil_div(planner.columns(), tile_columns) * ceil_div(planner.rows(), tile.item_rows) * planner.batches();
    const auto item_tiles =
        std::clamp<std::int64_t>(tiles / (items_per_core * device.compute_units), 1, tile.item_tiles);
    launch.add({static_cast<std::int32_t>(item_tiles)});
    share_rows(launch, planner, tile, item_tiles * tile_columns, device);
    return planner.finish(std::move(launch));
}

}  // namespace keel
