#include "kernel_selector/variants/common.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "base/floats.hpp"
#include "base/text.hpp"
#include "kernel_selector/expression_source.hpp"

namespace keel {
namespace {

// Enough work to hide the cost of starting a work-group on a CPU.
constexpr std::int64_t elements_per_cpu_item = 4096;
constexpr double operations_per_element = 8;

void define_decoder(Jit& jit, const WeightLayout& weights) {
    const std::string_view decoder = weights.codebook.empty() ? decoder_of(weights.codes) : "table";
    if (decoder == "table") {
        std::vector<float> table = weights.codebook;
        if (table.empty()) table.assign(nf4_values.begin(), nf4_values.end());
        table.resize(weights.code_bits() <= 4 ? 16 : 256);
        jit.reals("CODE_TABLE", table);
    }
    jit.file("DECODER", fmt::format("formats/{}.cl", decoder));
}

/// GRID_NUMBERS of formats/grid.cl.
std::string grid_numbers(const BlockFormat& format) {
    std::string text;
    for (const std::uint32_t point : format.grid.points) {
        for (int first = 0; first < format.grid.length; first += 4) {
            std::uint32_t word = 0;
            for (int i = 0; i < 4; ++i)
                word |= static_cast<std::uint32_t>(format.table[point >> 4 * (first + i) & 0xFU] + format.zero)
                        << 8 * i;
            text += fmt::format("{:#x},", word);
        }
    }
    return text;
}

}  // namespace

std::int64_t plain_group_size(const DeviceFacts& device) {
    return device.kind == DeviceClass::cpu ? 1 : std::min<std::int64_t>(64, device.largest_group);
}

void add_output(Launch& launch, const KernelDesc& op) {
    define_expression(launch.jit, op);
    launch.add({output_buffer, view_argument(op.output), extent_argument(op.output)});
    for (std::size_t i = op.first_operand(); i < op.inputs.size(); ++i) {
        launch.add({input_buffer(i), view_argument(op.inputs[i])});
    }
}

void add_packed_weights(Launch& launch, const WeightLayout& weights, int prefetch_bytes) {
    define_decoder(launch.jit, weights);
    const BlockFormat blocks = is_block(weights.codes) ? block_format(weights.codes) : BlockFormat{};
    const bool is_fp4 = weights.codes == ElementType::f4e2m1 || blocks.is_fp4();
    launch.jit.integer("CODE_BITS", weights.code_bits())
        .integer("NUMBER_BITS", is_fp4 ? block_format(ElementType::mxfp4).number_bits() : weights.number_bits())
        .integer("EXTRA_BITS", extra_bits(blocks))
        .integer("WEIGHT_GROUP", weights.group)
        .integer("SCALE_BYTES", weights.scale_bytes())
        .flag("ZERO_POINTS", weights.has_zero_points)
        .integer("ZERO_BITS", weights.zero_bits())
        .integer("SHARED_ZERO", is_fp4 ? block_format(ElementType::mxfp4).zero : weights.shared_zero)
        .flag("WEIGHT_OFFSETS", blocks.has_offsets())
        .integer("FACTOR_BITS", blocks.factor_bits)
        .flag("FP4_CODES", is_fp4)
        .flag("GGML_BLOCKS", is_block(weights.codes))
        .integer("PREFETCH_BYTES", prefetch_bytes);
    if (is_block(weights.codes)) launch.jit.type("PACKED_TYPE", weights.codes);
    if (blocks.has_grid()) launch.jit.code("GRID_NUMBERS", grid_numbers(blocks));
    StructArgument layout = {
        "RightLayout",
        {weights.tile_bytes(), weights.scales_offset(), weights.zeros_offset(), weights.factors_offset()}};
    for (std::size_t i = 0; i < most_weight_parts; ++i) {
        const WeightPart part =
            weights.parts.empty() ? WeightPart{} : weights.parts[std::min(i, weights.parts.size() - 1)];
        layout.add({part.first_tile, part.offset});
    }
    launch.add({weights_buffer, layout});
}

void define_route(Jit& jit, Route route) {
    if (route != Route::none && route != Route::portable) jit.flag(upper_case(to_string(route)), true);
    if (route == Route::block_reads_intel || route == Route::matrix_intel8 || route == Route::matrix_intel16)
        jit.integer("REQUIRED_SUB_GROUP", lanes_of(route));
}

WhyNot why_not_route(Route route, std::string_view what) {
    if (route != Route::none) return std::nullopt;
    return fmt::format("needs {}, which the device lacks or failed the probe of", what);
}

void define_sub_groups(Jit& jit, const DeviceFacts& device) {
    define_route(device.sub_groups == Route::portable ? jit.flag("SUB_GROUPS_TWIN", true) : jit, device.sub_groups);
}

void define_float_instructions(Jit& jit, int vector_width, const DeviceFacts& device) {
    if (device.avx2 != Route::none && vector_width == lanes_of(device.avx2)) define_route(jit, device.avx2);
}

void define_moments(Jit& jit, const NormParams& params) {
    jit.flag("SUBTRACT_MEAN", params.subtract_mean).flag("EPSILON_INSIDE_ROOT", params.epsilon_inside_root);
}

void add_tickets(Launch& launch, std::int64_t tickets, const DeviceFacts& device) {
    launch.add({counter_buffer, static_cast<std::int32_t>(tickets)});
    launch.groups = {std::min(device.compute_units, tickets), 1, 1};
    launch.items = Items::by_ticket;
}

WhyNot why_not_tickets(const DeviceFacts& device) {
    return device.launch_budget != 0 ? WhyNot("needs launches that are never split") : std::nullopt;
}

void add_spans(Launch& launch, const TensorView& output, const DeviceFacts& device, std::int64_t least_span) {
    const std::int64_t span = device.kind == DeviceClass::cpu ? elements_per_cpu_item : least_span;
    const std::int64_t pieces = output.block_count(1) * ceil_div(output.inner_size(), span);
    launch.add({span, pieces});
    launch.items = Items::by_id;
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(pieces, launch.group_size[0]);
    launch.operations = static_cast<double>(output.count()) * operations_per_element;
}

void add_joined_spans(Launch& launch, const TensorView& output, const DeviceFacts& device, std::int64_t least_span) {
    add_spans(launch, output, device, least_span);
    if (device.kind != DeviceClass::cpu || output.count() == 0) return;
    launch.jit.flag("JOINS_ROWS", true);
    launch.groups[0] =
        ceil_div(launch.groups[0], std::max<std::int64_t>(elements_per_cpu_item / output.inner_size(), 1));
}

void add_teams(Launch& launch, const Team& team, std::int64_t rows, std::int64_t length, const DeviceFacts& device) {
    const bool takes_turns = team.members == 1 && device.kind == DeviceClass::cpu;
    const std::int64_t rows_per_team =
        takes_turns ? ceil_div(elements_per_cpu_item, std::max<std::int64_t>(length, 1)) : 1;
    launch.jit.integer("TEAM", team.members).integer("VEC", team.vector_width);
    if (team.sub_groups) define_sub_groups(launch.jit, device);
    launch.add({rows, rows_per_team});
    if (team.members == 1) launch.items = Items::by_id;
    launch.group_size[0] = team.members > 1 ? team.members : plain_group_size(device);
    launch.groups[0] = team.members > 1 ? rows : ceil_div(rows, rows_per_team * launch.group_size[0]);
    launch.local_memory = team.members > 1 ? team.members * std::int64_t{sizeof(std::int64_t)} : 0;
    // Idle work-items count too, so that the share of one is what a busy one does.
    const std::int64_t teams = launch.groups[0] * launch.group_size[0] / team.members;
    launch.operations =
        static_cast<double>(teams * rows_per_team) * static_cast<double>(length) * operations_per_element;
}

void add_team_variants(std::vector<Variant>& variants, OpKind op, TeamPlanner plan, TeamCheck check) {
    const auto add = [&](std::string_view suffix, Team team, Niche niche) {
        variants.push_back({
            .name = fmt::format("{}_{}", to_string(op), suffix),
            .op = op,
            .niche = niche,
            .why_not =
                [=](const KernelDesc& desc, const DeviceFacts& device) {
                    if (team.sub_groups && device.sub_groups == Route::none)
                        return why_not_route(device.sub_groups, "sub-groups");
                    return check != nullptr ? check(team, desc) : std::nullopt;
                },
            .plan = [=](const KernelDesc& desc, const DeviceFacts& device) { return plan(team, desc, device); },
        });
    };
    add("vector16", {.vector_width = 16}, {.device = DeviceClass::cpu, .vector_width = 16});
    add("vector8", {.vector_width = 8}, {.device = DeviceClass::cpu});
    if (op == OpKind::softmax || op == OpKind::norm) {
        add("team256_subgroups", {.members = 256, .sub_groups = true},
            {.device = DeviceClass::gpu, .least_size = 1025});
        add("team64_subgroups", {.members = 64, .sub_groups = true}, {.device = DeviceClass::gpu, .most_size = 1024});
    }
    add("team256", {.members = 256}, {.device = DeviceClass::gpu, .least_size = 1025});
    add("team64", {.members = 64}, {.device = DeviceClass::gpu});
    add("portable", {}, {});
}

}  // namespace keel
