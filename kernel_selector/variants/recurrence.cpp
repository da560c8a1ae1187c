#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

using Form = RecurrenceForm;

constexpr std::int64_t quad = 4;
constexpr std::int64_t quad_bytes = 16;
constexpr std::int64_t float_bytes = 4;
constexpr double operations_per_state_element = 6;

constexpr std::int64_t most_rows = std::int64_t{1} << 30;

// With few tokens a CPU waits for memory. A core then takes a run of tiles, so that what it fetches ahead is its own.
constexpr std::int64_t few_tokens = 8;
constexpr std::int64_t recurrence_items_per_core = 8;

constexpr std::int64_t sliced_group = 128;
constexpr std::int64_t most_slices = 32;
constexpr std::int64_t longest_chunk = 16;

// Every GPU has this much local memory, and most have room for several such work-groups on a core.
constexpr std::int64_t staging_bytes = 15 << 10;

std::int64_t columns_of(const KernelDesc& op) {
    return op.inputs[RecurrenceInput::key].inner_size();
}

bool decays_by_column(const KernelDesc& op) {
    return op.inputs[RecurrenceInput::decay].inner_stride() != 0;
}

/// The inputs whose last axis is the state's columns, but for the states themselves.
std::vector<std::size_t> column_inputs(const KernelDesc& op) {
    std::vector<std::size_t> inputs = {RecurrenceInput::query, RecurrenceInput::key};
    if (decays_by_column(op)) inputs.push_back(RecurrenceInput::decay);
    if (op.recurrence().form == Form::rwkv6) inputs.push_back(RecurrenceInput::bonus);
    if (op.recurrence().form == Form::rwkv7) inputs.insert(inputs.end(), {RecurrenceInput::a, RecurrenceInput::b});
    return inputs;
}

bool has_aligned_quads(const TensorView& view) {
    for (std::size_t axis = 1; axis < view.rank(); ++axis) {
        if (view.inner_size(axis) > 1 && view.inner_stride(axis) % quad != 0) return false;
    }
    return view.inner_stride() == 1 && view.offset % quad == 0;
}

/// recurrence.cl. `tile_rows` is the rows of a head that go to one work-item or work-group, which it counts.
Launch start_recurrence(const std::string& kernel, const KernelDesc& op, std::int64_t tile_rows) {
    const RecurrenceParams& params = op.recurrence();
    const TensorView& values = op.inputs[RecurrenceInput::value];
    Launch launch{.kernel = kernel};
    launch.jit.integer("FORM", static_cast<int>(params.form))
        .integer("COLUMNS", columns_of(op))
        .flag("DECAY_BY_COLUMN", decays_by_column(op))
        .flag("TRANSPOSES_STATES", params.transposes_states)
        .flag("HAS_SLOTS", params.has_slots);
    const auto add_input = [&](std::size_t input, bool is_used = true) {
        const std::size_t given = is_used ? input : RecurrenceInput::query;
        launch.add({input_buffer(given), view_argument(op.inputs[given])});
    };
    for (const std::size_t input : {RecurrenceInput::query, RecurrenceInput::key, RecurrenceInput::value,
                                    RecurrenceInput::decay, RecurrenceInput::states})
        add_input(input);
    add_input(RecurrenceInput::rate, params.form == Form::state_space || params.form == Form::delta);
    add_input(RecurrenceInput::bonus, params.form == Form::rwkv6);
    for (const std::size_t input : {RecurrenceInput::a, RecurrenceInput::b})
        add_input(input, params.form == Form::rwkv7);

    const std::size_t slots = params.has_slots ? op.inputs.size() - 1 : RecurrenceInput::query;
    StructArgument sizes = {"Sizes", values.sizes};
    sizes.add({params.snapshots, op.inputs[RecurrenceInput::states].sizes[0], op.output.offset, op.inputs[slots].offset,
               op.inputs[slots].inner_stride()});
    launch.add({input_buffer(slots), output_buffer, sizes, params.scale});
    if (params.has_slots) launch.add({fault_buffer});

    launch.groups[0] = values.sizes[0] * values.sizes[2] * values.sizes[3] * ceil_div(values.inner_size(), tile_rows);
    launch.operations =
        static_cast<double>(values.count()) * static_cast<double>(columns_of(op)) * operations_per_state_element;
    return launch;
}

WhyNot why_not_recurrence(const KernelDesc& op, const DeviceFacts& /*device*/) {
    // A GPU's division in 64 bits would take more registers than the state.
    const TensorView& values = op.inputs[RecurrenceInput::value];
    if (std::max(values.sizes[1], values.count() / std::max<std::int64_t>(values.sizes[1], 1)) > most_rows)
        return "it counts rows and tokens in 32 bits";
    if (columns_of(op) > 0 && columns_of(op) <= longest_state_row) return std::nullopt;
    return fmt::format("it takes states of 1 to {} columns", longest_state_row);
}

Variant rows_variant(int width, Niche niche) {
    const auto plan = [width](const KernelDesc& op, const DeviceFacts& device) {
        const std::int64_t vectors = width == 1 ? 1 : 2;
        const auto is_dense = [&](std::size_t input) { return op.inputs[input].inner_stride() == 1; };
        Launch launch = start_recurrence("recurrence_rows", op, vectors * width);
        launch.jit.integer("VEC", width)
            .integer("TILE_VECTORS", vectors)
            .flag("DENSE_TOKENS", std::ranges::all_of(column_inputs(op), is_dense));
        launch.items = Items::by_id;
        launch.group_size[0] = plain_group_size(device);
        const std::int64_t tiles = launch.groups[0];
        const bool streams =
            device.kind == DeviceClass::cpu && op.inputs[RecurrenceInput::value].sizes[1] <= few_tokens;
        const std::int64_t tiles_per_item =
            streams ? ceil_div(tiles, recurrence_items_per_core * device.compute_units) : 1;
        launch.add({static_cast<std::int32_t>(tiles_per_item)});
        launch.groups[0] = ceil_div(tiles, tiles_per_item * launch.group_size[0]);
        return KernelPlan{{std::move(launch)}};
    };
    return {.name = width == 1 ? "recurrence_portable" : fmt::format("recurrence_vector{}", width),
            .op = OpKind::recurrence,
            .niche = niche,
            .why_not = why_not_recurrence,
            .plan = plan};
}

WhyNot why_not_sliced(const KernelDesc& op, const DeviceFacts& device) {
    if (columns_of(op) % quad != 0) return "it takes states whose columns are a multiple of 4";
    return why_not_recurrence(op, device);
}

KernelPlan plan_sliced(const KernelDesc& op, const DeviceFacts& device) {
    const RecurrenceParams& params = op.recurrence();
    const TensorView& values = op.inputs[RecurrenceInput::value];
    const std::vector<std::size_t> by_column = column_inputs(op);
    // Mamba-1 has short rows and an exponential for each element, so it needs more work-items to fill a GPU.
    const bool holds_exponents = params.form == Form::state_space && decays_by_column(op);
    // Mali, whose local memory is ordinary memory, also has only 64 registers.
    const std::int64_t most_held_quads = device.has_dedicated_local_memory ? 4 : 2;
    const std::int64_t quads = columns_of(op) / quad;
    const auto wanted_slices = static_cast<std::uint64_t>(ceil_div(quads, holds_exponents ? 1 : most_held_quads));
    const std::int64_t slices = std::min(most_slices, static_cast<std::int64_t>(std::bit_ceil(wanted_slices)));
    const std::int64_t held = ceil_div(quads, slices);
    const std::int64_t rows = sliced_group / slices;

    const std::int64_t staged_vectors = std::ssize(by_column) - (holds_exponents ? 1 : 0);
    const std::int64_t token_bytes =
        staged_vectors * slices * held * quad_bytes + (3 * rows + sliced_group) * float_bytes;
    const std::int64_t other_bytes = 2 * sliced_group * float_bytes + 4 * quad_bytes;
    const std::int64_t chunk =
        values.sizes[1] == 1 ? 1
                             : std::clamp<std::int64_t>((staging_bytes - other_bytes) / token_bytes, 1, longest_chunk);

    const auto is_aligned = [&](std::size_t input) { return has_aligned_quads(op.inputs[input]); };
    Launch launch = start_recurrence("recurrence_sliced", op, rows);
    launch.jit.integer("VEC", quad)
        .integer("GROUP", sliced_group)
        .integer("SLICES", slices)
        .integer("HELD", held)
        .integer("CHUNK", chunk)
        .flag("ALIGNED_TOKENS", std::ranges::all_of(by_column, is_aligned))
        .flag("ALIGNED_STATES", is_aligned(RecurrenceInput::states) && !params.transposes_states &&
                                    (op.output.offset + values.count()) % quad == 0);
    launch.group_size[0] = sliced_group;
    launch.local_memory = chunk * token_bytes + other_bytes;
    return {{std::move(launch)}};
}

}  // namespace

void add_recurrence_variants(std::vector<Variant>& variants) {
    variants.push_back(rows_variant(16, {.device = DeviceClass::cpu, .vector_width = 16}));
    variants.push_back(rows_variant(8, {.device = DeviceClass::cpu}));
    variants.push_back({.name = "recurrence_sliced",
                        .op = OpKind::recurrence,
                        .niche = {.device = DeviceClass::gpu},
                        .why_not = why_not_sliced,
                        .plan = plan_sliced});
    variants.push_back(rows_variant(1, {}));
}

}  // namespace keel
