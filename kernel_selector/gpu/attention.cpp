// The variants of attention for GPUs, and the plans of those that need no matrix unit.
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <span>

#include "base/elements.hpp"
#include "kernel_selector/gpu/attention_steps.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t piece = 8;            // elements, in cache_pieces.cl
constexpr std::int64_t groups_per_unit = 3;  // of attention_decode.cl, that fit in the registers of NVIDIA's units
constexpr int keys_in_team = 64;             // of attention_split.cl
constexpr Niche for_few = {.device = DeviceClass::gpu, .most_size = few_queries};

/// These two vendors give a lane over 250, and the others 128 or so. A twin takes their shapes.
bool has_many_registers(const DeviceFacts& device) {
    return device.dot == Route::dot_ptx || device.dot == Route::dot_amd || device.dot == Route::portable;
}

bool has_codes(ElementType type) {
    return type == ElementType::i8 || type == ElementType::q8_0;
}

/// KEY_FORM or VALUE_FORM of cache_pieces.cl.
std::string form_of(const TensorView& view) {
    const bool is_plain =
        view.type == ElementType::f32 || view.type == ElementType::f16 || view.type == ElementType::bf16;
    const bool has_form = is_plain ? has_aligned_rows(view) : has_codes(view.type);
    return fmt::format("form_{}", has_form ? to_string(view.type) : "any");
}

void define_forms(Jit& jit, const KernelDesc& op, const DeviceFacts& device) {
    if (device.dot == Route::dot_ptx) define_route(jit, device.dot);
    if (device.half == Route::half_native && !op.promise.audited) define_route(jit, device.half);
    jit.symbol("KEY_FORM", form_of(op.inputs[1])).symbol("VALUE_FORM", form_of(op.inputs[2]));
}

/// One past the last element of Q, K or V. The elements of codes are bytes.
std::int64_t end_of(const KernelDesc& op, std::size_t input) {
    TensorView view = op.inputs[input];
    if (input != 0 && op.attention().listed_rows != 0) view.sizes[0] = op.attention().listed_rows;
    if (view.count() == 0) return 0;
    std::int64_t end = view.offset + std::max(stored_row_length(view.type, view.inner_size()),
                                              (view.inner_size() - 1) * view.inner_stride() + 1);
    for (std::size_t axis = 1; axis < view.rank(); ++axis)
        end += std::max<std::int64_t>(0, (view.inner_size(axis) - 1) * view.inner_stride(axis));
    return end;
}

/// The most with which no compute unit has over `per_unit` of the `units`. A few more would wait for a second wave.
std::int64_t splits_to_fill(const HeadUnits& units, std::int64_t per_unit, const DeviceFacts& device) {
    return per_unit * device.compute_units / std::max<std::int64_t>(units.count, 1);
}

WhyNot why_not_head_units(const KernelDesc& op) {
    if (auto reason = why_not_attention(op)) return reason;
    if (op.output.block_count(1) > std::numeric_limits<std::int32_t>::max()) return "it counts rows in 32 bits";
    return std::nullopt;
}

std::int64_t decode_lanes(const KernelDesc& op) {
    return round_up(ceil_div(std::max(op.inputs[1].inner_size(), op.output.inner_size()), piece), 4);
}

KernelPlan plan_decode(int items, const KernelDesc& op, const DeviceFacts& device) {
    AttentionPlanner planner(op, device, {});
    // Each head takes 16 registers, and each row 8 or more.
    const std::int64_t lanes = decode_lanes(op);
    const bool holds_floats = op.inputs[1].type == ElementType::f32 || op.inputs[2].type == ElementType::f32;
    std::int64_t rows = has_many_registers(device) ? 4 : holds_floats ? 1 : 2;
    while (rows * (items / lanes) % 4 != 0) rows *= 2;
    const std::int64_t tile_keys = rows * (items / lanes);
    const HeadUnits units = planner.head_units(has_many_registers(device) ? 8 : 4);
    const KeySplits splits = planner.split_keys(splits_to_fill(units, groups_per_unit, device), tile_keys);

    const std::int64_t coded = (has_codes(op.inputs[1].type) ? 1 : 0) + (has_codes(op.inputs[2].type) ? 1 : 0);
    const bool queries_in_local = coded != 0 && !has_many_registers(device);

    Launch launch = planner.start("attention_decode");
    launch.jit.integer("HEADS", units.heads).integer("ITEMS", items).integer("LANES", lanes).integer("ROWS", rows);
    define_forms(launch.jit.flag("QUERIES_IN_LOCAL", queries_in_local), op, device);
    splits.add_to(launch);
    launch.add({end_of(op, 1), end_of(op, 2)});
    launch.group_size[0] = items;
    launch.groups[0] = units.count * splits.count;
    const std::int64_t query_words = units.heads * lanes * piece;
    const std::int64_t shares =
        std::max(std::max(rows * units.heads, piece) * (items + 4), query_words) + (queries_in_local ? query_words : 0);
    launch.local_memory =
        (shares + (3 * tile_keys + 8) * units.heads + items + 8 + coded * rows * items * 4) * word_bytes;
    planner.count_operations(launch, units.heads, std::min(splits.keys, planner.keys()));
    planner.plan.launches.push_back(std::move(launch));
    plan_merge(planner, splits, op, device);
    return std::move(planner.plan);
}

Variant decode_variant(int items) {
    return {.name = fmt::format("attention_split_team{}", items),
            .op = OpKind::attention,
            .niche = for_few,
            .why_not = [items](const KernelDesc& op, const DeviceFacts&) -> WhyNot {
                if (auto reason = why_not_head_units(op)) return reason;
                if (decode_lanes(op) > items) return fmt::format("a head is longer than {}", items * piece);
                return std::nullopt;
            },
            .plan = [items](const KernelDesc& op, const DeviceFacts& device) { return plan_decode(items, op, device); },
            .parameters = parameters_of({.keys = items})};
}

/// A work-item for each key, which suits heads that are too short to share.
KernelPlan plan_key_for_each_item(const KernelDesc& op, const DeviceFacts& device) {
    AttentionPlanner planner(op, device, {});
    const HeadUnits units = planner.head_units(4);
    const KeySplits splits = planner.split_keys(splits_to_fill(units, groups_per_unit, device), keys_in_team);
    define_sub_groups(
        planner.plan.launches.emplace_back(split_launch_of(planner, keys_in_team, units, splits, device)).jit, device);
    plan_merge(planner, splits, op, device);
    return std::move(planner.plan);
}

WhyNot why_not_direct(const KernelDesc& op, const DeviceFacts&) {
    if (auto reason = why_not_attention(op)) return reason;
    // The records and a copy of Q are floats.
    const std::int64_t length = std::max(op.inputs[0].inner_size(), op.output.inner_size() + 2);
    std::int64_t bytes = op.output.block_count(1) * length * word_bytes;
    for (std::size_t input = 0; input < 3; ++input) {
        const ElementType type = op.inputs[input].type;
        bytes = std::max(bytes, end_of(op, input) * (is_block(type) ? 1 : bit_width(type) / 8));
    }
    if (bytes > std::numeric_limits<std::uint32_t>::max() ||
        op.inputs[1].inner_size(1) > std::numeric_limits<std::int32_t>::max())
        return "it counts bytes and keys in 32 bits";
    return std::nullopt;
}

KernelPlan plan_direct(const KernelDesc& op, const DeviceFacts& device) {
    constexpr std::int64_t items_per_unit = 512;
    constexpr std::int64_t least_split = 16;
    AttentionPlanner planner(op, device, {.rotates_first = true});
    const HeadUnits units = planner.head_units(2);
    const KeySplits splits = planner.split_keys(splits_to_fill(units, items_per_unit, device), least_split, true);
    Launch launch = planner.start("attention_direct");
    define_forms(launch.jit.integer("HEADS", units.heads).symbol("QUERY_FORM", form_of(planner.query_view())), op,
                 device);
    splits.add_to(launch);
    launch.add({units.count * splits.count});
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(units.count * splits.count, launch.group_size[0]);
    planner.count_operations(launch, launch.group_size[0] * units.heads, std::min(splits.keys, planner.keys()));
    planner.plan.launches.push_back(std::move(launch));
    plan_merge(planner, splits, op, device);
    return std::move(planner.plan);
}

struct LocalTile {
    int queries = 0;  ///< TILE_QUERIES
    int keys = 0;     ///< TILE_KEYS
    int lanes = 0;    ///< LANES
    int slices = 0;   ///< SLICES
};

/// It reads each query again for every tile of keys, so it does not rotate them itself.
KernelPlan plan_local(const LocalTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    constexpr std::int64_t stage_length = 32;  // STAGE
    AttentionPlanner planner(op, device, {.rotates_first = true});
    Launch launch = planner.start("attention_local");
    plan_bounds(planner, launch, tile.queries, tile.keys, device);
    launch.jit.integer("LANES", tile.lanes).integer("SLICES", tile.slices);
    launch.group_size = {tile.lanes, tile.slices, 1};
    launch.groups = {ceil_div(planner.queries(), tile.queries), planner.heads(), planner.batches()};
    launch.local_memory =
        ((tile.queries + tile.keys) * (stage_length + 1) + std::int64_t{tile.queries} * (tile.keys + 4) + 2) *
        word_bytes;
    planner.count_operations(launch, tile.queries, planner.keys());
    planner.plan.launches.push_back(std::move(launch));
    return std::move(planner.plan);
}

Variant local_variant(const LocalTile& tile) {
    return {.name = fmt::format("attention_tiled_{}x{}_local", tile.queries, tile.keys),
            .op = OpKind::attention,
            .niche = {.device = DeviceClass::gpu},
            .why_not = [tile](const KernelDesc& op, const DeviceFacts& device) -> WhyNot {
                if (auto reason = why_not_attention(op)) return reason;
                // The smallest tile takes every head.
                const std::int64_t most_own_sums = has_many_registers(device) || tile.queries == 16 ? 144 : 64;
                if (op.output.inner_size() * tile.queries > most_own_sums * tile.lanes * tile.slices)
                    return "its sums would not fit in registers";
                return std::nullopt;
            },
            .plan = [tile](const KernelDesc& op, const DeviceFacts& device) { return plan_local(tile, op, device); },
            .parameters = parameters_of(
                {.queries = tile.queries, .keys = tile.keys, .lanes = tile.lanes, .slices = tile.slices})};
}

}  // namespace

void add_gpu_attentions(std::vector<Variant>& variants) {
    for (const HalfLayout& layout : half_layouts) variants.push_back(flash_attention_variant(layout, 64));
    variants.push_back({.name = "attention_split_direct",
                        .op = OpKind::attention,
                        .niche = {.device = DeviceClass::gpu, .without_dedicated_local_memory = true},
                        .why_not = why_not_direct,
                        .plan = plan_direct});
    variants.push_back(decode_variant(128));
    variants.push_back(decode_variant(64));
    variants.push_back(local_variant({.queries = 64, .keys = 32, .lanes = 8, .slices = 16}));
    variants.push_back(local_variant({.queries = 16, .keys = 32, .lanes = 8, .slices = 8}));
}

void add_gpu_attention_alternatives(std::vector<Variant>& variants) {
    variants.push_back(flash_attention_variant(half_layout_of(Route::matrix_ptx), 128));
    variants.push_back(decode_variant(256));
    variants.push_back({.name = "attention_split_subgroups",
                        .op = OpKind::attention,
                        .niche = for_few,
                        .why_not =
                            [](const KernelDesc& op, const DeviceFacts& device) {
                                const WhyNot reason = why_not_attention(op);
                                return reason ? reason : why_not_route(device.sub_groups, "sub-groups");
                            },
                        .plan = plan_key_for_each_item,
                        .parameters = parameters_of({.keys = keys_in_team})});
    variants.push_back(local_variant({.queries = 32, .keys = 32, .lanes = 8, .slices = 16}));
    variants.push_back(local_variant({.queries = 64, .keys = 64, .lanes = 16, .slices = 16}));
}

}  // namespace keel
