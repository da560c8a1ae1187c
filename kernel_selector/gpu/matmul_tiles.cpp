// The GPU's matmul variants for many rows that need no matrix units: tiles in local memory.
#include <fmt/core.h>

#include <algorithm>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/matmul_families.hpp"
#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {
namespace {

constexpr int stage_depth = 32;  // STAGE_DEPTH in fc_bf_tiled_local.cl

struct Tile {
    Path path = Path::floats;
    int rows = 4;     ///< TILE_M
    int vectors = 4;  ///< TILE_V
    int lanes = 16;   ///< the work-group, across columns
    int slices = 16;  ///< the work-group, across rows
};

constexpr Tile local_tiles[] = {
    {.path = Path::integers}, {.path = Path::integers, .lanes = 8, .slices = 8}, {.path = Path::half_sums},
    {.path = Path::floats},   {.path = Path::floats, .lanes = 8, .slices = 8},
};

WhyNot why_not_tile(const Tile& tile, const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_matmul(op)) return reason;
    if (tile.path == Path::half_sums) return why_not_route(device.half, "half arithmetic");
    return std::nullopt;
}

KernelPlan plan_tile(const Tile& tile, const KernelDesc& op, const DeviceFacts& device) {
    const int rows = tile.rows * tile.slices;
    const int columns = tile.vectors * tile.lanes;
    const bool is_integer = tile.path == Path::integers;
    MatmulPlanner planner(tile.path, op, device, {.record_rows = rows});
    Launch launch = planner.begin(is_integer ? "fc_bf_tiled_local_q8" : "fc_bf_tiled_local", planner.prepare_left());
    launch.jit.integer("VEC", 1).integer("TILE_M", tile.rows).integer("TILE_V", tile.vectors);
    if (planner.has_records()) define_route(launch.jit, device.dot);
    if (tile.path == Path::half_sums && device.half == Route::half_native && !op.promise.audited)
        launch.jit.flag("HALF_SUMS", true);
    launch.jit.integer("LANES", tile.lanes).integer("SLICES", tile.slices);
    launch.group_size = {tile.lanes, tile.slices, 1};
    launch.local_memory = (rows + columns) * (is_integer ? planner.record_bytes() : (stage_depth + 1) * word_bytes);
    planner.cover_output(launch, rows, columns / op.results());
    return planner.finish(std::move(launch));
}

void add_tile(std::vector<Variant>& variants, OpKind op, std::string_view suffix, const Tile& tile) {
    if (op == OpKind::gemm && tile.path == Path::integers) return;
    variants.push_back({
        .name = matmul_name(op, tile.path, tile.rows * tile.slices, tile.vectors * tile.lanes, suffix),
        .op = op,
        .niche = {.device = DeviceClass::gpu},
        .path = tile.path,
        .why_not = [tile](const KernelDesc& desc,
                          const DeviceFacts& device) { return why_not_tile(tile, desc, device); },
        .plan = [tile](const KernelDesc& desc, const DeviceFacts& device) { return plan_tile(tile, desc, device); },
        .parameters = TunedTile{.rows = tile.rows, .vectors = tile.vectors, .lanes = tile.lanes, .slices = tile.slices}
                          .parameters(),
    });
}

}  // namespace

void add_gpu_matmul_tiles(std::vector<Variant>& variants, OpKind op) {
    for (const Tile& tile : local_tiles) add_tile(variants, op, "local", tile);
}

void add_gpu_matmul_tile_alternatives(std::vector<Variant>& variants, OpKind op) {
    std::vector<std::pair<std::string, Tile>> found;
    for (const Tile& tile : local_tiles) {
        add_neighbours(found, tile, &Tile::rows, "r", {2, 8});
        add_neighbours(found, tile, &Tile::vectors, "v", {2, 8});
    }
    for (const auto& [suffix, tile] : found) add_tile(variants, op, "local" + suffix, tile);
}

}  // namespace keel
