// The CPU's float matmul of many rows.
#include "kernel_selector/cpu/float_matmul.hpp"

#include <fmt/core.h>

#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

// Rows that stay in the second cache, beside the weights that stream through it.
constexpr std::int64_t cached_activations = 65536;
// Fetching a panel takes about as long as multiplying so many rows by it.
constexpr std::int64_t rows_for_panel = 8;

struct ItemSize {
    std::int64_t rows = 0;
    std::int64_t tiles = 0;
};

/// The size with which the busiest core finishes first, and among equals the largest.
ItemSize item_size(const MatmulPlanner& planner, const RegisterTile& tile, std::int64_t tile_columns, bool has_weights,
                   std::int64_t cores) {
    const std::int64_t rows = std::max<std::int64_t>(planner.rows(), 1);
    // One tile at a time reads packed weights from first to last.
    const int most_tiles = has_weights && rows * planner.depth() <= cached_activations ? 1 : tile.item_tiles;
    ItemSize best;
    std::int64_t least_time = std::numeric_limits<std::int64_t>::max();
    for (std::int64_t shares = ceil_div(rows, tile.item_rows); shares <= rows; shares *= 2) {
        const std::int64_t share = round_up(ceil_div(rows, shares), tile.rows);
        for (int tiles = most_tiles; tiles > 0; --tiles) {
            const std::int64_t items =
                ceil_div(planner.columns(), tiles * tile_columns) * ceil_div(rows, share) * planner.batches();
            const std::int64_t time = ceil_div(items, cores) * tiles * (share + rows_for_panel);
            // A smaller item must gain a twentieth, since it reads the operands more often.
            if (time >= least_time - least_time / 20) continue;
            least_time = time;
            best = {share, tiles};
        }
    }
    return best;
}

Launch panel_launch(MatmulPlanner& planner, const Operand& left, const RegisterTile& tile, const KernelDesc& op,
                    const DeviceFacts& device) {
    Launch launch = planner.begin("fc_bf_tiled_panel", left);
    define_tile(launch.jit, tile, op, device);
    launch.jit.integer("ITEM_ROWS", tile.item_rows)
        .integer("ITEM_TILES", tile.item_tiles)
        .integer("PANEL_DEPTH", tile.panel_depth)
        .flag("IN_PLACE", op.has_weights() && op.weights.codes == ElementType::f32)
        .flag("DENSE_LEFT", left.view.inner_stride() == 1 || planner.depth() <= 1)
        .flag("HAS_EPILOGUE", !op.expression.terms.empty())
        .flag("PREFETCH", true);
    const std::int64_t tile_columns = tile.item_columns(op) / tile.item_tiles;
    const ItemSize size = item_size(planner, tile, tile_columns, op.has_weights(), device.compute_units);
    launch.add({static_cast<std::int32_t>(size.rows), static_cast<std::int32_t>(size.tiles)});
    planner.cover_output(launch, size.rows, size.tiles * tile_columns);
    return launch;
}

Operand paired_rows(MatmulPlanner& planner, int vector_width) {
    const bool norms = planner.can_norm_on_reading();
    const Operand source = planner.source_rows(norms);
    Shape sizes = source.view.sizes;
    sizes.back() = round_up(planner.depth(), vector_width) / 2;
    Operand pairs = add_scratch_operand(planner.plan(), sizes);
    Launch launch{.kernel = "pair_rows"};
    launch.jit.integer("VEC", vector_width);
    launch.add({source.buffer, view_argument(source.view), extent_argument(source.view), pairs.buffer});
    planner.add_source(launch, source, 1, norms);
    launch.groups[0] = source.view.block_count(1);
    planner.plan().launches.push_back(std::move(launch));
    return pairs;
}

KernelPlan plan_bf16_panel(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    MatmulPlanner planner(Path::half_products, op, device);
    Launch launch = panel_launch(planner, paired_rows(planner, tile.vector_width), tile, op, device);
    launch.jit.flag("BF16_PAIRS", true).file("DECODER", "formats/bf16_pairs.cl");
    define_route(launch.jit, device.bf16);
    return planner.finish(std::move(launch));
}

WhyNot why_not_bf16_panel(const KernelDesc& op, const DeviceFacts& device) {
    if (op.weights.codes != ElementType::bf16) return fmt::format("its weights are {}", to_string(op.weights.codes));
    if (auto reason = why_not_matmul(op)) return reason;
    return why_not_route(device.bf16, "fast bf16 products");
}

}  // namespace

KernelPlan plan_float_panel(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    MatmulPlanner planner(Path::floats, op, device);
    const Operand left = planner.prepare_left();
    return planner.finish(panel_launch(planner, left, tile, op, device));
}

Variant bf16_panel_variant() {
    static constexpr RegisterTile tile = {
        .vector_width = 16, .rows = 6, .vectors = 4, .item_rows = 384, .item_tiles = 2, .panel_depth = run_depth};
    return {
        .name = matmul_name(OpKind::fully_connected, Path::half_products, tile.rows, tile.vector_width * tile.vectors,
                            "bf16"),
        .op = OpKind::fully_connected,
        .niche = {.device = DeviceClass::cpu, .least_size = 9},
        .path = Path::half_products,
        .why_not = why_not_bf16_panel,
        .plan = [](const KernelDesc& op, const DeviceFacts& device) { return plan_bf16_panel(tile, op, device); },
    };
}

}  // namespace keel
