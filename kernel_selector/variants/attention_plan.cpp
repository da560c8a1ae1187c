#include "kernel_selector/variants/attention_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/prologues.hpp"

namespace keel {
namespace {

constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t most_heads_in_unit = 4;
constexpr std::int64_t most_own_sums = 144;
constexpr std::int64_t stage_length = 32;      // STAGE in attention_local.cl
constexpr std::int64_t stream_tile_keys = 32;  // TILE_KEYS in attention_stream.cl
constexpr std::int64_t tiles_in_block = 4;
// Two staged lines of 36 words, 65 scores, and five numbers for each query.
constexpr std::int64_t matrix_line_words = 142;
constexpr std::int64_t longest_matrix_value = 128;
constexpr std::int64_t survey_team = 32;
constexpr std::int64_t beyond_all_keys = std::int64_t{1} << 50;

constexpr std::int64_t least_split = 64;
constexpr std::int64_t units_per_core = 4;

class AttentionPlanner {
public:
    AttentionPlanner(const AttentionTile& tile, const OpDesc& op, const DeviceFacts& device)
        : tile_(tile),
          op_(op),
          device_(device),
          arithmetic_(float_arithmetic(op)),
          queries_{input_buffer(0), op.inputs[0]} {}

    KernelPlan plan() && {
        prepare_queries();
        switch (tile_.kernel) {
            case AttentionKernel::stream:
            case AttentionKernel::split: plan_splits(); break;
            case AttentionKernel::tiled:
            case AttentionKernel::local:
            case AttentionKernel::matrix: plan_tiles(); break;
        }
        return std::move(plan_);
    }

private:
    std::int64_t batches() const { return op_.output.sizes[0]; }
    std::int64_t heads() const { return op_.output.sizes[1]; }
    std::int64_t queries() const { return op_.output.sizes[2]; }
    std::int64_t value_size() const { return op_.output.sizes[3]; }
    std::int64_t kv_heads() const { return op_.inputs[1].sizes[1]; }
    std::int64_t keys() const { return op_.inputs[1].sizes[2]; }
    std::int64_t head_size() const { return op_.inputs[1].sizes[3]; }
    std::int64_t group() const { return heads() / kv_heads(); }
    bool has_mask() const { return !op_.expression.terms.empty(); }

    /// The local kernel reads each query again for every tile of keys, so it does not rotate them itself.
    void prepare_queries() {
        const bool quantises = is_quantised(arithmetic_.types.src);
        rotates_ = op_.pairing != Pairing::none;
        if (rotates_ && (quantises || tile_.kernel >= AttentionKernel::local)) {
            queries_ = rotated(plan_, op_, device_);
            rotates_ = false;
        }
        if (quantises) queries_ = converted(plan_, queries_, arithmetic_, device_);
    }

    void define_constants(Jit& jit) const {
        const Contract& types = arithmetic_.types;
        const bool quantises = is_quantised(types.src);
        jit.integer("VEC", tile_.vector_width)
            .type("INPUT_TYPE", queries_.view.type)
            .type("KEY_TYPE", op_.inputs[1].type)
            .type("VALUE_TYPE", op_.inputs[2].type)
            .code("HEAD_SIZE", tile_.is_portable() ? "geometry.head_size" : std::to_string(head_size()))
            .code("VALUE_SIZE", tile_.is_portable() ? "extent.size[0]" : std::to_string(value_size()))
            .flag("DENSE_ROWS",
                  tile_.vector_width > 1 && op_.inputs[1].inner_stride() == 1 && op_.inputs[2].inner_stride() == 1)
            .flag("KEY_ROWS", op_.attention.has_key_rows)
            .integer("PAIRING", static_cast<int>(rotates_ ? op_.pairing : Pairing::none))
            .flag("HAS_MASK", has_mask())
            .flag("BOOLEAN_MASK", has_mask() && op_.expression.terms.back().type == ElementType::boolean)
            .symbol("SOURCE_ROUNDING_0",
                    rounding_function(quantises ? Precision::f16 : types.src, quantises || arithmetic_.scaled_src))
            .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(types.acc))
            .symbol("SLOPE_ROUNDING", rounding_function(types.acc == Precision::f16 ? Precision::f16 : Precision::f32));
        jit.type("SINK_TYPE", op_.attention.has_sinks ? op_.inputs[sinks_input(op_)].type : ElementType::f32);
    }

    /// attention.cl: its constants, and ATTENTION_PARAMS.
    Launch start(const std::string& kernel) const {
        const AttentionParams& params = op_.attention;
        Launch launch{.kernel = kernel};
        define_constants(launch.jit);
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
        add_input(1, true);
        add_input(2, true);
        add_input(cos_input, rotates_);
        add_input(sin_input, rotates_);
        add_input(sinks_input(op_), params.has_sinks);
        add_input(key_rows_input(op_), params.has_key_rows);
        geometry.add({keys(), head_size(), group(), rotates_ ? op_.inputs[cos_input].inner_size() : 0,
                      params.is_causal ? params.past : beyond_all_keys, params.has_sinks ? 1 : 0});
        launch.add({geometry, params.scale, params.soft_cap, params.max_bias});
        add_output(launch, op_);
        return launch;
    }

    /// For work-groups that each take `group_queries` queries through `group_keys` keys.
    void count_operations(Launch& launch, std::int64_t group_queries, std::int64_t group_keys) const {
        launch.operations = 2.0 * static_cast<double>(launch.group_count() * group_queries) *
                            static_cast<double>(group_keys * (head_size() + value_size()));
    }

    std::int64_t keys_in_split(std::int64_t units) const {
        const std::int64_t wanted = round_up(ceil_div(units_per_core * device_.compute_units, units), 2);
        const bool is_enough = tile_.is_portable() || units >= units_per_core * device_.compute_units;
        const std::int64_t splits = is_enough ? 1 : std::clamp<std::int64_t>(keys() / least_split, 1, wanted);
        return round_up(std::max<std::int64_t>(ceil_div(keys(), splits), 1),
                        tile_.kernel == AttentionKernel::stream ? stream_tile_keys : least_split);
    }

    void plan_splits() {
        const std::int64_t chunks = tile_.is_portable() ? group() : ceil_div(group(), most_heads_in_unit);
        const std::int64_t unit_heads = ceil_div(group(), chunks);
        const std::int64_t units = batches() * queries() * kv_heads() * chunks;
        const std::int64_t split_keys = keys_in_split(units);
        const std::int64_t splits = std::max<std::int64_t>(1, ceil_div(keys(), split_keys));
        const std::int64_t records = splits == 1 ? 0 : op_.output.block_count(1) * splits;
        const BufferArgument partials =
            plan_.add_scratch(static_cast<std::size_t>(records * (value_size() + 2) * word_bytes));

        Launch launch = start(tile_.kernel == AttentionKernel::stream ? "attention_stream" : "attention_split");
        launch.jit.integer("HEADS", unit_heads);
        launch.add({partials, static_cast<std::int32_t>(splits), static_cast<std::int32_t>(split_keys)});
        if (tile_.kernel == AttentionKernel::stream) {
            add_tickets(launch, units * splits, device_);
        } else {
            launch.jit.integer("TEAM", tile_.keys)
                .integer("MOST_HEAD", tile_.is_portable() ? largest_head : head_size())
                .integer("MOST_VALUE", tile_.is_portable() ? largest_head : value_size());
            if (tile_.sub_groups) define_sub_groups(launch.jit, device_);
            launch.add({units * splits});
            launch.group_size[0] = tile_.is_portable() ? plain_group_size(device_) : tile_.keys;
            const std::int64_t teams_in_group = launch.group_size[0] / tile_.keys;
            launch.groups[0] = ceil_div(units * splits, teams_in_group);
            if (!tile_.is_portable())
                launch.local_memory = (unit_heads * (head_size() + tile_.keys) + tile_.keys) * word_bytes;
            count_operations(launch, teams_in_group * unit_heads, std::min(split_keys, keys()));
        }
        plan_.launches.push_back(std::move(launch));
        if (tile_.kernel == AttentionKernel::split && !tile_.is_portable()) plan_merge(partials, splits);
    }

    /// With one split it has no work, and is there so that a longer context builds no program.
    void plan_merge(BufferArgument partials, std::int64_t splits) {
        Launch& launch = plan_.launches.emplace_back(Launch{.kernel = "attention_merge"});
        launch.jit.integer("VEC", tile_.vector_width)
            .type("OUTPUT_TYPE", op_.output.type)
            .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(arithmetic_.types.acc))
            .symbol("STORE_ROUNDING_0", rounding_function(arithmetic_.types.store));
        add_spans(launch, op_.output, device_, tile_.vector_width);
        launch.add({partials, static_cast<std::int32_t>(splits), output_buffer, view_argument(op_.output),
                    extent_argument(op_.output)});
        if (splits == 1) launch.groups[0] = 0;
    }

    /// 1 where no operand of the mask varies along the axis.
    std::int64_t mask_span(std::size_t axis) const {
        const bool varies =
            std::any_of(op_.inputs.begin() + static_cast<std::ptrdiff_t>(op_.first_operand()), op_.inputs.end(),
                        [&](const TensorView& view) { return view.strides[axis] != 0; });
        return varies ? op_.output.sizes[axis] : 1;
    }

    Launch start_tiles(const std::string& kernel) const {
        Launch launch = start(kernel);
        launch.jit.integer("TILE_QUERIES", tile_.queries).integer("TILE_KEYS", tile_.keys);
        return launch;
    }

    void plan_survey(Launch& main) {
        const std::int64_t mask_tiles = mask_span(0) * mask_span(1) * ceil_div(queries(), tile_.queries);
        const std::int64_t tiles = (mask_tiles + batches() * kv_heads()) * ceil_div(keys(), tile_.keys);
        const BufferArgument summaries = plan_.add_scratch(static_cast<std::size_t>(tiles * word_bytes));
        Launch& survey = plan_.launches.emplace_back(start_tiles("attention_survey"));
        for (Launch* launch : {&survey, &main})
            launch->add({summaries, StructArgument{"MaskSpan", {mask_span(0), mask_span(1)}}});
        const Team team = {.members = tile_.kernel >= AttentionKernel::local ? int{survey_team} : 1,
                           .vector_width = tile_.vector_width};
        add_teams(survey, team, tiles, std::int64_t{tile_.queries} * tile_.keys, device_);
    }

    void plan_tiles() {
        Launch launch = start_tiles(tile_.kernel == AttentionKernel::tiled   ? "attention_tiled"
                                    : tile_.kernel == AttentionKernel::local ? "attention_local"
                                                                             : "attention_matrix");
        if (has_mask()) plan_survey(launch);
        const std::int64_t query_tiles = ceil_div(queries(), tile_.queries);
        if (tile_.kernel == AttentionKernel::tiled) {
            define_float_instructions(launch.jit, tile_.vector_width, device_);
            launch.jit.integer("TILE_M", tile_.rows).integer("ITEM_TILES", tiles_in_block);
            add_tickets(launch, batches() * heads() * ceil_div(query_tiles, tiles_in_block), device_);
        } else if (tile_.kernel == AttentionKernel::matrix) {
            launch.group_size[0] = matrix_items;
            launch.groups = {query_tiles, heads(), batches()};
            launch.local_memory =
                define_matrix(launch.jit, tile_.layout, true, device_) + matrix_line_words * matrix_side * word_bytes;
            count_operations(launch, tile_.queries, keys());
        } else {
            launch.jit.integer("LANES", tile_.lanes).integer("SLICES", tile_.slices);
            launch.group_size = {tile_.lanes, tile_.slices, 1};
            launch.groups = {query_tiles, heads(), batches()};
            launch.local_memory =
                ((tile_.queries + tile_.keys) * (stage_length + 1) + std::int64_t{tile_.queries} * (tile_.keys + 5)) *
                word_bytes;
            count_operations(launch, tile_.queries, keys());
        }
        if (tile_.kernel != AttentionKernel::tiled)
            launch.local_memory += word_bytes;  // special_tile in query_tiles.cl
        plan_.launches.push_back(std::move(launch));
    }

    const AttentionTile& tile_;
    const OpDesc& op_;
    const DeviceFacts& device_;
    Arithmetic arithmetic_;
    Operand queries_;
    bool rotates_ = false;
    KernelPlan plan_;
};

}  // namespace

WhyNot why_not_attention(const AttentionTile& tile, const OpDesc& op, const DeviceFacts& device) {
    const std::int64_t value_size = op.output.inner_size();
    if (std::max(op.inputs[0].inner_size(), value_size) > largest_head)
        return fmt::format("a head is longer than {}", largest_head);
    if (op.inputs[0].inner_size() == 0) return "a head is empty";
    if (op.pairing != Pairing::none &&
        (op.inputs[cos_input].type != ElementType::f32 || op.inputs[sin_input].type != ElementType::f32))
        return "cos and sin are not f32";
    if (tile.kernel == AttentionKernel::local && value_size * tile.queries > most_own_sums * tile.lanes * tile.slices)
        return "its sums would not fit in registers";
    if (tile.sub_groups) return why_not_route(device.sub_groups, "sub-groups");
    if (tile.kernel == AttentionKernel::matrix)
        return value_size > longest_matrix_value ? "its sums would not fit in registers"
                                                 : why_not_matrix(tile.layout, device);
    const bool draws_tickets = tile.kernel == AttentionKernel::stream || tile.kernel == AttentionKernel::tiled;
    return draws_tickets ? why_not_tickets(device) : std::nullopt;
}

KernelPlan plan_attention(const AttentionTile& tile, const OpDesc& op, const DeviceFacts& device) {
    return AttentionPlanner(tile, op, device).plan();
}

}  // namespace keel
