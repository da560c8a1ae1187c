#include "kernel_selector/variants/register_tile.hpp"

#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t least_items_per_core = 2;

WhyNot why_not_tile(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_matmul(op)) return reason;
    if (tile.dot == &DeviceFacts::avx2) return why_not_route(device.avx2, "AVX2");
    if (tile.dot == &DeviceFacts::vnni) return why_not_route(device.vnni, "AVX-512 VNNI");
    return std::nullopt;
}

KernelPlan plan_tile(const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    MatmulPlanner planner(tile.path, op, device, tile.left_form(op, device));
    Launch launch = planner.begin("fc_bf_tiled", planner.prepare_left(), tile.prefetch_bytes);
    define_tile(launch.jit, tile, op, device);
    if (tile.vector_width == 1) launch.group_size[0] = plain_group_size(device);
    share_rows(launch, planner, tile, tile.item_columns(op) * launch.group_size[0], device);
    return planner.finish(std::move(launch));
}

}  // namespace

LeftForm RegisterTile::left_form(const KernelDesc& op, const DeviceFacts& device) const {
    return {.record_rows = rows,
            .wide_codes = has_short_sums(device) && op.weights.number_bits() == 8,
            .vector_width = vector_width};
}

void define_tile(Jit& jit, const RegisterTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    jit.integer("VEC", tile.vector_width).integer("TILE_M", tile.rows).integer("TILE_V", tile.vectors_for(op));
    if (tile.path == Path::floats) return define_float_instructions(jit, tile.vector_width, device);
    if (tile.dot != nullptr) define_route(jit, device.*tile.dot);
}

// The shares are equal, and many enough to keep every core busy to the end.
void share_rows(Launch& launch, const MatmulPlanner& planner, const RegisterTile& tile, std::int64_t group_columns,
                const DeviceFacts& device) {
    const std::int64_t other_items =
        std::max<std::int64_t>(1, ceil_div(planner.columns(), group_columns) * planner.batches());
    const std::int64_t shares = std::max(ceil_div(planner.rows(), tile.item_rows != 0 ? tile.item_rows : tile.rows),
                                         ceil_div(least_items_per_core * device.compute_units, other_items));
    const std::int64_t share = round_up(std::max<std::int64_t>(1, ceil_div(planner.rows(), shares)), tile.rows);
    launch.add({static_cast<std::int32_t>(share)});
    planner.cover_output(launch, share, group_columns);
}

Variant register_tile_variant(OpKind op, std::string_view suffix, const Niche& niche, const RegisterTile& tile) {
    return {
        .name = matmul_name(op, tile.path, tile.rows, tile.vector_width * tile.vectors, suffix),
        .op = op,
        .niche = niche,
        .path = tile.path,
        .why_not = [tile](const KernelDesc& desc,
                          const DeviceFacts& device) { return why_not_tile(tile, desc, device); },
        .plan = [tile](const KernelDesc& desc, const DeviceFacts& device) { return plan_tile(tile, desc, device); },
        .parameters = TunedTile{.rows = tile.rows,
                                .vectors = tile.vectors,
                                .item_rows = tile.item_rows,
                                .item_tiles = tile.item_tiles,
                                .prefetch_bytes = tile.prefetch_bytes,
                                .panel_depth = tile.panel_depth}
                          .parameters(),
    };
}

}  // namespace keel
