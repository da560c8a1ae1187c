#include "kernel_selector/variants/attention_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t beyond_all_keys = std::int64_t{1} << 50;

}  // namespace

WhyNot why_not_attention(const KernelDesc& op) {
    if (std::max(op.inputs[0].inner_size(), op.output.inner_size()) > largest_head)
        return fmt::format("a head is longer than {}", largest_head);
    if (op.inputs[0].inner_size() == 0) return "a head is empty";
    if (op.pairing() != Pairing::none &&
        (op.inputs[cos_input].type != ElementType::f32 || op.inputs[sin_input].type != ElementType::f32))
        return "cos and sin are not f32";
    return std::nullopt;
}

std::map<std::string, int> parameters_of(const TunedSizes& sizes) {
    return {{"queries", sizes.queries},
            {"keys", sizes.keys},
            {"rows", sizes.rows},
            {"lanes", sizes.lanes},
            {"slices", sizes.slices}};
}

AttentionPlanner::AttentionPlanner(const KernelDesc& op, const DeviceFacts& device, const Options& options)
    : op_(op),
      options_(options),
      arithmetic_(float_arithmetic(op)),
      queries_{input_buffer(0), op.inputs[0]},
      rotates_(op.pairing() != Pairing::none) {
    const bool quantises = is_quantised(arithmetic_.types.src);
    if (rotates_ && (quantises || options.rotates_first)) {
        queries_ = rotated(plan, op, device);
        rotates_ = false;
    }
    if (quantises) queries_ = converted(plan, queries_, arithmetic_, device);
}

void AttentionPlanner::define_constants(Jit& jit) const {
    const Contract& types = arithmetic_.types;
    const bool quantises = is_quantised(types.src);
    jit.integer("VEC", options_.vector_width)
        .type("INPUT_TYPE", queries_.view.type)
        .code("HEAD_SIZE", options_.takes_any_length ? "geometry.head_size" : std::to_string(head_size()))
        .code("VALUE_SIZE", options_.takes_any_length ? "extent.size[0]" : std::to_string(value_size()))
        .flag("DENSE_ROWS",
              options_.vector_width > 1 && op_.inputs[1].inner_stride() == 1 && op_.inputs[2].inner_stride() == 1)
        .integer("PAIRING", static_cast<int>(rotates_ ? op_.pairing() : Pairing::none))
        .flag("HAS_MASK", has_mask())
        .flag("BOOLEAN_MASK", has_mask() && op_.expression.terms.back().type == ElementType::boolean)
        .symbol("SOURCE_ROUNDING_0",
                rounding_function(quantises ? Precision::f16 : types.src, quantises || arithmetic_.scaled_src))
        .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(types.acc))
        .symbol("SLOPE_ROUNDING", rounding_function(types.acc == Precision::f16 ? Precision::f16 : Precision::f32));
    jit.type("SINK_TYPE", op_.attention().has_sinks ? op_.inputs[sinks_input(op_)].type : ElementType::f32);
}

Launch AttentionPlanner::start(const std::string& kernel) const {
    return start(kernel, {input_buffer(1), op_.inputs[1]}, {input_buffer(2), op_.inputs[2]},
                 op_.attention().has_key_rows);
}

Launch AttentionPlanner::start(const std::string& kernel, const Operand& k, const Operand& v) const {
    return start(kernel, k, v, false);
}

Launch AttentionPlanner::start(const std::string& kernel, const Operand& k, const Operand& v, bool has_key_rows) const {
    const AttentionParams& params = op_.attention();
    Launch launch{.kernel = kernel};
    define_constants(
        launch.jit.type("KEY_TYPE", k.view.type).type("VALUE_TYPE", v.view.type).flag("KEY_ROWS", has_key_rows));
    StructArgument geometry = {"Geometry"};
    const auto add = [&](const Operand& operand) {
        launch.add({operand.buffer});
        geometry.add({operand.view.offset});
        for (std::size_t axis = 0; axis < 4; ++axis) geometry.add({operand.view.inner_stride(axis)});
    };
    const auto add_input = [&](std::size_t input, bool is_given) {
        add(is_given ? Operand{input_buffer(input), op_.inputs[input]} : Operand{queries_.buffer, {}});
    };
    add(queries_);
    add(k);
    add(v);
    add_input(cos_input, rotates_);
    add_input(sin_input, rotates_);
    add_input(sinks_input(op_), params.has_sinks);
    add_input(key_rows_input(op_), has_key_rows);
    geometry.add({keys(), head_size(), group(), rotates_ ? op_.inputs[cos_input].inner_size() : 0,
                  params.is_causal ? params.past : beyond_all_keys, params.has_sinks ? 1 : 0});
    launch.add({geometry, params.scale, params.soft_cap, params.max_bias});
    add_output(launch, op_);
    return launch;
}

void AttentionPlanner::count_operations(Launch& launch, std::int64_t group_queries, std::int64_t group_keys) const {
    launch.operations = 2.0 * static_cast<double>(launch.group_count() * group_queries) *
                        static_cast<double>(group_keys * (head_size() + value_size()));
}

HeadUnits AttentionPlanner::head_units(std::int64_t most_heads) const {
    const std::int64_t heads_in_unit = ceil_div(group(), ceil_div(group(), most_heads));
    return {heads_in_unit, batches() * queries() * kv_heads() * ceil_div(group(), heads_in_unit)};
}

KeySplits AttentionPlanner::split_keys(std::int64_t wanted, std::int64_t step, bool always_records) {
    KeySplits splits;
    splits.keys = round_up(std::max<std::int64_t>(ceil_div(keys(), std::max<std::int64_t>(wanted, 1)), 1), step);
    splits.count = std::max<std::int64_t>(1, ceil_div(keys(), splits.keys));
    const std::int64_t records = splits.count == 1 && !always_records ? 0 : op_.output.block_count(1) * splits.count;
    splits.partials = plan.add_scratch(static_cast<std::size_t>(records * (value_size() + 2) * word_bytes));
    return splits;
}

/// 1 where no operand of the mask varies along the axis.
std::int64_t AttentionPlanner::mask_span(std::size_t axis) const {
    const bool varies = std::any_of(op_.inputs.begin() + static_cast<std::ptrdiff_t>(op_.first_operand()),
                                    op_.inputs.end(), [&](const TensorView& view) { return view.strides[axis] != 0; });
    return varies ? op_.output.sizes[axis] : 1;
}

std::int64_t AttentionPlanner::add_summaries(Launch& survey, Launch& main, int tile_queries, int tile_keys) {
    const std::int64_t lines = mask_span(0) * mask_span(1) * ceil_div(queries(), tile_queries) + batches() * kv_heads();
    const BufferArgument summaries =
        plan.add_scratch(static_cast<std::size_t>(lines * ceil_div(keys(), tile_keys) * word_bytes));
    for (Launch* launch : {&survey, &main}) {
        launch->jit.integer("TILE_QUERIES", tile_queries).integer("TILE_KEYS", tile_keys);
        launch->add({summaries, StructArgument{"MaskSpan", {mask_span(0), mask_span(1)}}});
    }
    return lines;
}

Launch split_launch_of(const AttentionPlanner& planner, int team, const HeadUnits& units, const KeySplits& splits,
                       const DeviceFacts& device) {
    const bool is_portable = team == 1;
    Launch launch = planner.start("attention_split");
    launch.jit.integer("HEADS", units.heads)
        .integer("TEAM", team)
        .integer("MOST_HEAD", is_portable ? largest_head : planner.head_size())
        .integer("MOST_VALUE", is_portable ? largest_head : planner.value_size());
    splits.add_to(launch);
    launch.add({units.count * splits.count});
    launch.group_size[0] = is_portable ? plain_group_size(device) : team;
    const std::int64_t teams_in_group = launch.group_size[0] / team;
    launch.groups[0] = ceil_div(units.count * splits.count, teams_in_group);
    if (!is_portable) launch.local_memory = (units.heads * (planner.head_size() + team) + team) * word_bytes;
    planner.count_operations(launch, teams_in_group * units.heads, std::min(splits.keys, planner.keys()));
    return launch;
}

}  // namespace keel
