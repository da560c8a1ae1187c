// Plans attention_flash.cl, and the copies of K and V that it may need.
#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "kernel_selector/gpu/attention_steps.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t longest_head = 256;
constexpr std::int64_t fragment = 16;
constexpr int most_tile_keys = 64;
constexpr std::int64_t half_bytes = 2;

// The kernel counts keys, queries and the places in a tile in 32 bits.
constexpr std::int64_t most_rows = std::int64_t{1} << 30;
constexpr std::int64_t longest_stride = most_rows / most_tile_keys;

// A split writes and reads as many bytes as two tiles of K and V hold, so it must have several.
constexpr std::int64_t least_split = 256;
constexpr std::int64_t flash_groups_per_unit = 2;

/// What fits in a lane's registers and in local memory.
struct Shaping {
    int keys = most_tile_keys;      ///< TILE_KEYS
    std::int64_t slice = 0;         ///< SLICE
    bool queries_in_local = false;  ///< QUERIES_IN_LOCAL
    bool prefetches = false;        ///< PREFETCHES
};

ElementType half_type(const KernelDesc& op) {
    return op.inputs[1].type == ElementType::bf16 ? ElementType::bf16 : ElementType::f16;
}

/// Every f8e4m3 value is a half.
bool needs_scales(ElementType type) {
    return type == ElementType::i8 || is_block(type);
}

std::int64_t local_bytes(const HalfLayout& layout, int queries, std::int64_t depth, const Shaping& shaping) {
    const bool transposes = layout.route != Route::matrix_ptx;
    const std::int64_t values =
        transposes ? layout.tile_bytes(shaping.slice, shaping.keys) : layout.tile_bytes(shaping.keys, shaping.slice);
    const std::int64_t items = std::int64_t{queries} / layout.rows * layout.lanes();
    const std::int64_t infinite_sums = 2 * items * ceil_div(queries * shaping.slice / items, 32);
    return layout.tile_bytes(shaping.keys, depth) + values +
           (shaping.queries_in_local ? layout.tile_bytes(queries, depth) : 0) +
           (infinite_sums + 2 * std::int64_t{queries} + 8) * word_bytes;
}

bool copies_asynchronously(const HalfLayout& layout, const DeviceFacts& device) {
    return layout.route == Route::matrix_ptx && device.matrix != Route::matrix_turing;
}

/// Each choice is the largest that the vendor's compiler keeps in registers.
Shaping shaping_of(const HalfLayout& layout, const KernelDesc& op, const DeviceFacts& device) {
    const std::int64_t depth = round_up(op.inputs[1].inner_size(), fragment);
    const std::int64_t width = op.output.inner_size();
    const bool is_long = std::max(depth, width) > 128;
    // These lanes hold a whole query each, and the others a half or a quarter of one.
    const bool holds_whole_query = layout.is_intel() || layout.route == Route::matrix_rdna3;
    const bool is_cdna = layout.route == Route::matrix_cdna;
    const bool is_turing = device.matrix == Route::matrix_turing;
    const int keys = layout.route == Route::matrix_intel8 || depth > longest_head ? 16
                     : copies_asynchronously(layout, device) && !is_long          ? 64
                                                                                  : 32;
    return {.keys = keys,
            .slice = round_up(ceil_div(width, ceil_div(width, is_cdna ? longest_head : 128)), fragment),
            .queries_in_local = holds_whole_query && depth > 64,
            .prefetches = is_cdna || (!is_long && (is_turing || layout.route == Route::matrix_rdna3))};
}

struct Halves {
    Operand rows;
    BufferArgument scales;  ///< where its source needs none, any buffer
};

/// K or V as the kernel reads it: where it lies, or after attention_halves.cl.
Halves halves_of(AttentionPlanner& planner, const KernelDesc& op, std::size_t input, std::int64_t width) {
    const TensorView& source = op.inputs[input];
    const ElementType type = half_type(op);
    const bool has_key_rows = op.attention().has_key_rows;
    if (source.type == type && has_aligned_rows(source) && source.inner_size() == width && !has_key_rows &&
        source.inner_stride(1) >= 0 && source.inner_stride(1) <= longest_stride)
        return {{input_buffer(input), source}, input_buffer(input)};

    constexpr std::int64_t rows_in_group = 4;
    constexpr std::int64_t lanes_in_row = 16;
    const std::int64_t keys = round_up(planner.keys(), most_tile_keys);
    const TensorView view = TensorView::dense(type, {planner.batches(), planner.kv_heads(), keys, width});
    Halves copy{{planner.plan.add_scratch(static_cast<std::size_t>(view.count() * half_bytes)), view}};
    copy.scales = needs_scales(source.type)
                      ? planner.plan.add_scratch(static_cast<std::size_t>(view.block_count(1) * word_bytes))
                      : copy.rows.buffer;
    Launch& launch = planner.plan.launches.emplace_back(Launch{.kernel = "attention_halves"});
    launch.jit.integer("VEC", 1)
        .type("ROW_TYPE", source.type)
        .integer("LENGTH", source.inner_size())
        .integer("WIDTH", width)
        .flag("HAS_SCALES", needs_scales(source.type))
        .flag("IS_BF16", type == ElementType::bf16)
        .flag("KEY_ROWS", has_key_rows);
    const std::size_t table = has_key_rows ? key_rows_input(op) : input;
    launch.add({input_buffer(input), view_argument(source), input_buffer(table), view_argument(op.inputs[table]),
                planner.keys(), keys, planner.kv_heads(), copy.rows.buffer, copy.scales});
    launch.group_size[0] = rows_in_group * lanes_in_row;
    launch.groups = {keys / rows_in_group, planner.kv_heads(), planner.batches()};
    launch.local_memory = launch.group_size[0] * word_bytes;
    planner.count_operations(launch, 4, rows_in_group);
    return copy;
}

WhyNot why_not_flash(const HalfLayout& layout, const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_attention(op)) return reason;
    if (auto reason = why_not_half_matrix(layout, half_type(op), device)) return reason;
    const Shape& k = op.inputs[1].sizes;
    const std::int64_t length = std::max(k[3], op.output.inner_size());
    // The Q of latent attention fits only in NVIDIA's registers, and only where K and V do not pass through them.
    if (length > longest_head && !copies_asynchronously(layout, device))
        return fmt::format("a head is longer than {}", longest_head);
    if (op.output.inner_size() == 0) return "the rows of V are empty";
    if (std::max(k[2], op.output.sizes[2]) > most_rows) return "it counts keys and queries in 32 bits";
    const std::int64_t copy_bytes =
        op.output.sizes[0] * k[1] * round_up(k[2], most_tile_keys) * round_up(length, 2 * fragment) * half_bytes;
    if (device.largest_buffer != 0 && copy_bytes > device.largest_buffer)
        return "K or V in halves would not fit in one buffer";
    return std::nullopt;
}

KernelPlan plan_flash(const HalfLayout& layout, int queries, const KernelDesc& op, const DeviceFacts& device) {
    AttentionPlanner planner(op, device, {.rotates_first = true});
    const Shaping shaping = shaping_of(layout, op, device);
    const std::int64_t depth = round_up(planner.head_size(), fragment);
    const std::int64_t slices = ceil_div(planner.value_size(), shaping.slice);
    const Halves k = halves_of(planner, op, 1, depth);
    const Halves v = halves_of(planner, op, 2, slices * shaping.slice);

    Launch launch = planner.start("attention_flash", k.rows, v.rows);
    plan_bounds(planner, launch, queries, shaping.keys, device);
    launch.groups = {ceil_div(planner.queries(), queries), planner.heads() * slices, planner.batches()};
    const std::int64_t wanted =
        flash_groups_per_unit * device.compute_units / std::max<std::int64_t>(launch.group_count(), 1);
    const KeySplits splits = planner.split_keys(std::min(wanted, planner.keys() / least_split), most_tile_keys);
    launch.groups[2] *= splits.count;
    splits.add_to(launch);
    launch.add({k.scales, v.scales, round_up(planner.keys(), most_tile_keys)});

    const std::int64_t warps = queries / layout.rows;
    launch.group_size[0] = warps * layout.lanes();
    launch.jit.integer("ITEMS", launch.group_size[0])
        .integer("DEPTH", depth)
        .integer("SLICE", shaping.slice)
        .flag("QUERIES_IN_LOCAL", shaping.queries_in_local)
        .flag("PREFETCHES", shaping.prefetches)
        .flag("PLAIN_MASK", op.expression.terms.size() == 1 && op.inputs.back().inner_stride() == 1)
        .flag("DENSE_ENDS", op.inputs[0].inner_stride() == 1 && op.output.inner_stride() == 1)
        .flag("HAS_SOFT_CAP", op.attention().soft_cap != 0)
        .flag("KEY_SCALES", needs_scales(op.inputs[1].type))
        .flag("VALUE_SCALES", needs_scales(op.inputs[2].type));
    if (device.matrix == Route::matrix_ptx) define_route(launch.jit, device.async_copy);
    if (layout.is_intel() && device.matrix != Route::portable) launch.jit.flag("LARGE_REGISTER_FILE", true);
    launch.local_memory = define_half_matrix(launch.jit, layout, half_type(op), warps, device) +
                          local_bytes(layout, queries, depth, shaping);
    planner.count_operations(launch, queries, std::min(splits.keys, planner.keys()));
    planner.plan.launches.push_back(std::move(launch));
    plan_merge(planner, splits, op, device);
    return std::move(planner.plan);
}

}  // namespace

Variant flash_attention_variant(const HalfLayout& layout, int queries) {
    return {.name = fmt::format("attention_tiled_{}x{}_{}", queries, most_tile_keys, layout.suffix),
            .op = OpKind::attention,
            .niche = {.device = DeviceClass::gpu, .least_size = few_queries + 1},
            .path = Path::half_products,
            .why_not = [layout](const KernelDesc& op,
                                const DeviceFacts& device) { return why_not_flash(layout, op, device); },
            .plan = [layout, queries](const KernelDesc& op,
                                      const DeviceFacts& device) { return plan_flash(layout, queries, op, device); },
            .parameters = parameters_of({.queries = queries, .keys = most_tile_keys})};
}

}  // namespace keel
