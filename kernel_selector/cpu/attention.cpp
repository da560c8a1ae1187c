// The variants of attention for CPUs: attention_stream.cl for a few queries, and attention_tiled.cl for more.
#include <algorithm>

#include "kernel_selector/variants/attention_plan.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t most_heads_in_unit = 4;
constexpr std::int64_t stream_tile_keys = 32;  // TILE_KEYS in attention_stream.cl
constexpr std::int64_t least_split = 64;
constexpr std::int64_t units_per_core = 4;
constexpr std::int64_t tiles_in_block = 4;

/// With one query it streams.
struct Tile {
    std::string_view name;
    int vector_width = 8;
    int queries = 1;  ///< TILE_QUERIES
    int keys = 1;     ///< TILE_KEYS
    int rows = 1;     ///< TILE_M
};

constexpr Tile tiles[] = {
    {"attention_split_vector16", 16},
    {"attention_split_vector8", 8},
    {"attention_tiled_32x48_vector16", 16, 32, 48, 8},
    {"attention_tiled_32x48_vector8", 8, 32, 48, 3},
};

constexpr Tile other_tiles[] = {
    {"attention_tiled_32x96_vector16", 16, 32, 96, 8},
    {"attention_tiled_64x48_vector16", 16, 64, 48, 6},
    {"attention_tiled_32x96_vector8", 8, 32, 96, 3},
    {"attention_tiled_16x48_vector8", 8, 16, 48, 6},
};

Launch stream_launch(AttentionPlanner& planner, const DeviceFacts& device) {
    const HeadUnits units = planner.head_units(most_heads_in_unit);
    const std::int64_t enough = units_per_core * device.compute_units;
    const std::int64_t wanted = units.count >= enough ? 1 : round_up(ceil_div(enough, units.count), 2);
    const KeySplits splits = planner.split_keys(std::min(wanted, planner.keys() / least_split), stream_tile_keys);
    Launch launch = planner.start("attention_stream");
    launch.jit.integer("HEADS", units.heads);
    splits.add_to(launch);
    add_tickets(launch, units.count * splits.count, device);
    return launch;
}

Launch tiled_launch(AttentionPlanner& planner, const Tile& tile, const DeviceFacts& device) {
    Launch launch = planner.start("attention_tiled");
    if (planner.has_mask()) {
        Launch survey = planner.start("attention_survey");
        const std::int64_t lines = planner.add_summaries(survey, launch, tile.queries, tile.keys);
        add_teams(survey, {.vector_width = tile.vector_width}, lines * ceil_div(planner.keys(), tile.keys),
                  std::int64_t{tile.queries} * tile.keys, device);
        planner.plan.launches.push_back(std::move(survey));
    }
    define_float_instructions(launch.jit, tile.vector_width, device);
    launch.jit.integer("TILE_QUERIES", tile.queries)
        .integer("TILE_KEYS", tile.keys)
        .integer("TILE_M", tile.rows)
        .integer("ITEM_TILES", tiles_in_block);
    const std::int64_t blocks = ceil_div(ceil_div(planner.queries(), tile.queries), tiles_in_block);
    add_tickets(launch, planner.batches() * planner.heads() * blocks, device);
    return launch;
}

Variant variant_of(const Tile& tile) {
    const bool streams = tile.queries == 1;
    return {.name = std::string(tile.name),
            .op = OpKind::attention,
            .niche = {.device = DeviceClass::cpu,
                      .most_size = streams ? few_queries : Niche{}.most_size,
                      .vector_width = tile.vector_width == 16 ? 16 : 0},
            .why_not =
                [](const KernelDesc& op, const DeviceFacts& device) {
                    const WhyNot reason = why_not_attention(op);
                    return reason ? reason : why_not_tickets(device);
                },
            .plan =
                [tile, streams](const KernelDesc& op, const DeviceFacts& device) {
                    AttentionPlanner planner(op, device, {.vector_width = tile.vector_width});
                    Launch launch = streams ? stream_launch(planner, device) : tiled_launch(planner, tile, device);
                    planner.plan.launches.push_back(std::move(launch));
                    return std::move(planner.plan);
                },
            .parameters = parameters_of({.queries = tile.queries, .keys = tile.keys, .rows = tile.rows})};
}

}  // namespace

void add_cpu_attentions(std::vector<Variant>& variants) {
    for (const Tile& tile : tiles) variants.push_back(variant_of(tile));
}

void add_cpu_attention_alternatives(std::vector<Variant>& variants) {
    for (const Tile& tile : other_tiles) variants.push_back(variant_of(tile));
}

}  // namespace keel
