#include <fmt/core.h>

#include <algorithm>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

using In = RnnInput;

// With the four gates of an LSTM, their sums take 12 of AVX2's 16 registers.
constexpr std::int64_t rows_in_a_tile = 3;

// From here on a step takes longer than a launch, so it pays to share its units out.
constexpr std::int64_t least_units_to_slice = 512;

// What one work-item may do in a launch: some 50 ms on a slow GPU, and less than that on a CPU with vectors.
constexpr std::int64_t most_scalar_operations = std::int64_t{1} << 21;
constexpr std::int64_t most_vector_operations = std::int64_t{1} << 30;

std::string activation_source(const RnnParams& params, std::size_t slot) {
    const auto in_direction = [&](std::size_t direction) {
        const auto [kind, alpha, beta] = params.activations.at(direction).at(slot);
        return fmt::format("activate(x, {}, {}, {})", static_cast<int>(kind), float_literal(alpha),
                           float_literal(beta));
    };
    if (params.directions() == 1 || in_direction(0) == in_direction(1)) return in_direction(0);
    return fmt::format("(direction == 0 ? {} : {})", in_direction(0), in_direction(1));
}

void define_cell(Jit& jit, const KernelDesc& op) {
    const RnnParams& params = op.rnn();
    jit.integer("CELL", static_cast<int>(params.cell))
        .integer("GATES", params.gates())
        .integer("TILE", rnn_tile)
        .type("PRODUCT_TYPE", op.inputs[In::products].type)
        .type("LENGTH_TYPE", op.inputs[In::lengths].type)
        .code("CLIP", float_literal(params.clip))
        .flag("HAS_PEEPHOLES", params.has_peepholes)
        .flag("COUPLES_GATES", params.couples_gates)
        .integer("INPUT_GATE", params.gate_places.input)
        .integer("FORGET_GATE", params.gate_places.forget)
        .integer("CANDIDATE_GATE", params.gate_places.candidate)
        .integer("OUTPUT_GATE", params.gate_places.output);
    for (std::size_t slot = 0; slot < params.activation_count(); ++slot)
        jit.code(fmt::format("ACTIVATION_{}(x)", slot), activation_source(params, slot));
}

KernelPlan plan_rnn(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const RnnParams& params = op.rnn();
    const Shape& sizes = op.inputs[In::products].sizes;
    const std::int64_t steps = sizes[0], directions = sizes[1], batch = sizes[2], units = sizes[4];
    const std::int64_t busy_teams = device.compute_units * (team.members > 1 ? 4 : 1);
    const std::int64_t rows = batch > 1 && directions * batch > busy_teams ? rows_in_a_tile : 1;
    const std::int64_t walks = directions * ceil_div(batch, rows);
    const std::int64_t wanted_slices = units >= least_units_to_slice ? ceil_div(busy_teams, walks) : 1;
    const std::int64_t slice = round_up(ceil_div(units, wanted_slices), std::max<std::int64_t>(team.members, rnn_tile));
    const std::int64_t slices = ceil_div(units, slice);

    KernelPlan plan;
    const std::int64_t phases_per_step = params.cell == RnnCell::gru ? 2 : 1;
    Launch launch{.kernel = "rnn"};
    launch.jit.integer("TEAM", team.members).integer("VEC", team.vector_width).integer("ROWS", rows);
    define_cell(launch.jit, op);
    const std::int64_t first_reversed = params.direction == RnnDirection::reverse ? 0 : 1;
    launch.add({StructArgument{"Sizes", {steps, directions, batch, units, slice, slices, first_reversed}}});
    for (std::size_t input = 0; input < op.inputs.size(); ++input)
        launch.add({input_buffer(input), view_argument(op.inputs[input])});
    const std::int64_t gate_values = phases_per_step == 2 ? 2 * directions * batch * units : 1;
    launch.add({plan.add_scratch(static_cast<std::size_t>(gate_values) * sizeof(float)), output_buffer,
                view_argument(op.output), fault_buffer});
    launch.group_size[0] = team.members;
    launch.groups[0] = walks * slices;

    // Teams cannot wait for each other, so those that share a step meet between launches.
    const std::int64_t item_operations = 2 * rows * params.gates() * units * ceil_div(slice, team.members);
    std::int64_t most = team.vector_width > 1 ? most_vector_operations : most_scalar_operations;
    if (device.loop_limit != 0) most = std::min(most, device.loop_limit);
    const std::int64_t phases_per_launch = slices > 1 ? 1 : std::max<std::int64_t>(most / item_operations, 1);
    for (std::int64_t first = 0; first < steps * phases_per_step; first += phases_per_launch) {
        const std::int64_t end = std::min(first + phases_per_launch, steps * phases_per_step);
        Launch& part = plan.launches.emplace_back(launch);
        part.add({first, end});
        part.operations =
            static_cast<double>(item_operations * (end - first)) * static_cast<double>(walks * slices * team.members);
    }
    return plan;
}

WhyNot why_not_rnn(const KernelDesc& op, const DeviceFacts& /*device*/) {
    const auto is_f32 = [&](std::size_t input) { return op.inputs[input].type == ElementType::f32; };
    const auto has_dense_rows = [](const TensorView& view) {
        return view.inner_size() == 1 || view.inner_stride() == 1;
    };
    if (!std::ranges::all_of(std::array{In::weights, In::biases, In::hidden, In::cells, In::peepholes}, is_f32) ||
        op.output.type != ElementType::f32)
        return "it keeps weights and states in f32";
    if (!op.inputs[In::weights].is_dense() || !has_dense_rows(op.inputs[In::hidden]) || !has_dense_rows(op.output))
        return "it takes weights and hidden states whose rows are dense";
    return std::nullopt;
}

Variant rnn_variant(std::string name, Team team, Niche niche) {
    return {.name = std::move(name),
            .op = OpKind::rnn,
            .niche = niche,
            .why_not = why_not_rnn,
            .plan = [team](const KernelDesc& op, const DeviceFacts& device) { return plan_rnn(team, op, device); }};
}

}  // namespace

void add_rnn_variants(std::vector<Variant>& variants) {
    variants.push_back(rnn_variant("rnn_vector8", {.vector_width = 8}, {.device = DeviceClass::cpu}));
    variants.push_back(
        rnn_variant("rnn_team256", {.members = 256},
                    {.device = DeviceClass::gpu, .most_size = least_units_to_slice - 1, .least_size = 65}));
    variants.push_back(rnn_variant("rnn_team64", {.members = 64}, {.device = DeviceClass::gpu}));
    variants.push_back(rnn_variant("rnn_portable", {}, {}));
}

}  // namespace keel
