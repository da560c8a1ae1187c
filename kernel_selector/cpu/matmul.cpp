// The CPU's matmul variants: register tiles that stream the weights, reuse them from the cache, or decode a panel.
#include <bit>

#include "kernel_selector/cpu/float_matmul.hpp"
#include "kernel_selector/cpu/integer_matmul.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/matmul_families.hpp"
#include "kernel_selector/variants/register_tile.hpp"

namespace keel {
namespace {

enum class Kernel { registers, stream, panel, codes };

struct Tuned {
    std::string suffix;
    Niche niche;
    Kernel kernel;
    RegisterTile tile;
};

constexpr std::int64_t short_stream_depth = 8192;
constexpr std::int64_t long_stream_depth = 65536;
constexpr std::int64_t weights_per_ticket = 65536;
constexpr std::int64_t many = Niche{}.most_size;
constexpr int streaming = 1536;
constexpr int stream_ahead = 1024;

constexpr Niche cpu(std::int64_t most_rows, int vector_width = 0) {
    return {DeviceClass::cpu, most_rows, 0, vector_width};
}

using enum Kernel;
constexpr Path q8 = Path::integers;
constexpr auto vnni = &DeviceFacts::vnni;
constexpr auto avx2 = &DeviceFacts::avx2;

// clang-format off
const Tuned tiles[] = {
    {"vnni",     cpu(1),        stream,    {.path = q8, .dot = vnni, .vector_width = 16, .rows = 1, .vectors = 2, .prefetch_bytes = stream_ahead}},
    {"vnni",     cpu(4),        stream,    {.path = q8, .dot = vnni, .vector_width = 16, .rows = 4, .vectors = 2, .prefetch_bytes = stream_ahead}},
    {"vnni",     cpu(many),     codes,     {.path = q8, .dot = vnni, .vector_width = 16, .rows = 6, .vectors = 2, .item_rows = 132, .item_tiles = 4, .panel_depth = 512}},
    {"avx2",     cpu(1),        stream,    {.path = q8, .dot = avx2, .vector_width = 8, .rows = 1, .vectors = 4, .prefetch_bytes = stream_ahead}},
    {"avx2",     cpu(2),        stream,    {.path = q8, .dot = avx2, .vector_width = 8, .rows = 2, .vectors = 2, .prefetch_bytes = stream_ahead}},
    {"avx2",     cpu(many),     codes,     {.path = q8, .dot = avx2, .vector_width = 8, .rows = 4, .vectors = 2, .item_rows = 128, .item_tiles = 4, .panel_depth = 768}},
    {"vector8",  cpu(2),        stream,    {.path = q8, .vector_width = 8, .rows = 1, .vectors = 2}},

    {"vector16", cpu(1, 16),    stream,    {.vector_width = 16, .rows = 1, .vectors = 2, .prefetch_bytes = stream_ahead}},
    {"vector16", cpu(8, 16),    registers, {.vector_width = 16, .rows = 4, .vectors = 2, .item_rows = 8, .prefetch_bytes = streaming}},
    {"panel16",  cpu(many, 16), panel,     {.vector_width = 16, .rows = 6, .vectors = 4, .item_rows = 384, .item_tiles = 2, .panel_depth = run_depth}},
    {"vector8",  cpu(1),        stream,    {.vector_width = 8, .rows = 1, .vectors = 4, .prefetch_bytes = stream_ahead}},
    {"vector8",  cpu(8),        registers, {.vector_width = 8, .rows = 4, .vectors = 2, .item_rows = 8, .prefetch_bytes = streaming}},
    {"panel8",   cpu(many),     panel,     {.vector_width = 8, .rows = 3, .vectors = 4, .item_rows = 384, .item_tiles = 4, .panel_depth = run_depth}},
};
// clang-format on

KernelPlan plan_stream(RegisterTile tile, const KernelDesc& op, const DeviceFacts& device) {
    // The points of a grid wait in registers, so its columns go through in tiles of two vectors.
    if (tile.path == q8 && is_block(op.weights.codes) && block_format(op.weights.codes).has_grid()) tile.vectors = 2;
    // These need so few instructions that the core's own loads reach far enough, and hints only get in their way.
    if (op.weights.codes == ElementType::f32) tile.prefetch_bytes = 0;
    const std::int64_t depth = op.inputs[0].inner_size();
    LeftForm form = tile.left_form(op, device);
    form.staging = {"__private", depth <= short_stream_depth ? short_stream_depth : long_stream_depth};
    MatmulPlanner planner(tile.path, op, device, form);
    Launch launch = planner.begin("fc_bf_tiled_stream", planner.prepare_left(), tile.prefetch_bytes);
    define_tile(launch.jit, tile, op, device);
    const std::int64_t tile_count = ceil_div(planner.columns(), tile.item_columns(op));
    const std::int64_t tile_weights = std::max<std::int64_t>(depth, 1) * op.results() * tile.item_columns(op);
    const std::int64_t shortest_spans = ceil_div(tile_count, ceil_div(weights_per_ticket, tile_weights));
    const std::int64_t shares = std::clamp<std::int64_t>(shortest_spans, 1, device.compute_units);
    const auto rounds = static_cast<std::int32_t>(std::bit_width(static_cast<std::uint64_t>(shortest_spans / shares)));
    launch.add({static_cast<std::int32_t>(tile_count), static_cast<std::int32_t>(shares), rounds});
    add_tickets(launch, planner.batches() * ceil_div(planner.rows(), tile.rows) * shares * rounds, device);
    return planner.finish(std::move(launch));
}

void add(std::vector<Variant>& variants, OpKind op, const Tuned& tuned) {
    const RegisterTile& tile = tuned.tile;
    if (op == OpKind::gemm && tile.path == q8) return;
    Variant& variant = variants.emplace_back(register_tile_variant(op, tuned.suffix, tuned.niche, tile));
    if (tuned.kernel == panel)
        variant.plan = [tile](const KernelDesc& desc, const DeviceFacts& device) {
            return plan_float_panel(tile, desc, device);
        };
    if (tuned.kernel == codes)
        variant.plan = [tile](const KernelDesc& desc, const DeviceFacts& device) {
            return plan_integer_panel(tile, desc, device);
        };
    // Only packed weights stream.
    if (tuned.kernel != stream || op == OpKind::gemm) return;
    variant.plan = [tile](const KernelDesc& desc, const DeviceFacts& device) {
        return plan_stream(tile, desc, device);
    };
    variant.why_not = [why_not_tile = variant.why_not](const KernelDesc& desc, const DeviceFacts& device) {
        if (auto reason = why_not_matmul(desc, long_stream_depth)) return reason;
        if (auto reason = why_not_tickets(device)) return reason;
        return why_not_tile(desc, device);
    };
}

/// The same kernel with other sizes, each under a suffix for what the tile's own name does not show.
std::vector<std::pair<std::string, RegisterTile>> neighbours_of(Kernel kernel, const RegisterTile& tile) {
    std::vector<std::pair<std::string, RegisterTile>> found;
    switch (kernel) {
        case stream:
            add_neighbours(found, tile, &RegisterTile::vectors, "v", {2, 4});
            add_neighbours(found, tile, &RegisterTile::prefetch_bytes, "p", {768, 3072});
            break;
        case registers:
        case codes:
            add_neighbours(found, tile, &RegisterTile::rows, "r", {3, 6, 8});
            if (tile.item_rows > 8) add_neighbours(found, tile, &RegisterTile::item_rows, "i", {48});
            break;
        case panel:
            add_neighbours(found, tile, &RegisterTile::item_tiles, "t", {1, 8});
            add_neighbours(found, tile, &RegisterTile::item_rows, "i", {192});
            found.emplace_back("_r", tile).second.rows = tile.vector_width == 16 ? 8 : 6;
            found.back().second.vectors = 2;
            break;
    }
    return found;
}

}  // namespace

void add_cpu_matmuls(std::vector<Variant>& variants, OpKind op) {
    if (op == OpKind::fully_connected) variants.push_back(bf16_panel_variant());
    for (const Tuned& tuned : tiles) add(variants, op, tuned);
}

void add_cpu_matmul_alternatives(std::vector<Variant>& variants, OpKind op) {
    for (const Tuned& tuned : tiles) {
        if (op == OpKind::gemm && tuned.kernel == stream) continue;
        for (const auto& [suffix, tile] : neighbours_of(tuned.kernel, tuned.tile))
            add(variants, op, {tuned.suffix + suffix, tuned.niche, tuned.kernel, tile});
    }
}

}  // namespace keel
