#include "kernel_selector/variants/matmul_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr int quantising_width = 8;
constexpr std::int64_t quantising_span_on_cpu = 4096;

}  // namespace

MatmulPlanner::MatmulPlanner(Path path, const KernelDesc& op, const DeviceFacts& device, const LeftForm& form)
    : path_(path), form_(form), op_(op), device_(device), arithmetic_(arithmetic_of(path, op)) {}

std::int64_t MatmulPlanner::record_bytes() const {
    return std::int64_t{arithmetic_.block} * (form_.wide_codes ? 2 : 1) + 2 * word_bytes;
}

void MatmulPlanner::define_records(Jit& jit) const {
    jit.integer("BLOCK", arithmetic_.block)
        .integer("RECORD_ROWS", form_.record_rows)
        .flag("WIDE_CODES", form_.wide_codes)
        .flag("HALF_CODES", half_codes())
        .flag("REFINES", refines())
        .symbol("RECORD_SPACE", left_space());
    if (form_.for_panel) jit.flag("FOR_PANEL", true);
    if (form_.centred) jit.flag("CENTRED", true);
}

bool MatmulPlanner::converts() const {
    return !has_records() && !op_.left_is_constant() && arithmetic_.types.src != Precision::f32;
}

bool MatmulPlanner::can_norm_on_reading() const {
    const auto is_one_dense_row = [](const TensorView& view) {
        return view.type == ElementType::f32 && view.inner_stride() == 1 &&
               view.block_offset(view.block_count(1) - 1, 1) == view.offset;
    };
    return op_.matmul().normalises && !converts() &&
           std::all_of(op_.inputs.begin() + 1, op_.inputs.begin() + static_cast<std::ptrdiff_t>(op_.first_operand()),
                       is_one_dense_row);
}

/// Whether the norm happens as the rows are read, by source.cl. Otherwise it has a launch of its own.
bool MatmulPlanner::norms_on_reading() const {
    const bool reads_whole_rows = form_.staging || (arithmetic_.integer_sums && device_.kind == DeviceClass::cpu);
    return reads_whole_rows && can_norm_on_reading();
}

Operand MatmulPlanner::source_rows(bool norms) {
    return op_.matmul().normalises && !norms ? normalised(plan_, op_, device_)
                                             : Operand{input_buffer(0), op_.inputs[0]};
}

Operand MatmulPlanner::prepare_left() {
    Operand left = source_rows(norms_on_reading());
    if (converts()) return converted(plan_, left, arithmetic_, device_);
    if (form_.staging) return left;
    if (has_records()) return quantised(left);
    return left.view.type == ElementType::f32 ? left : converted(plan_, left, {}, device_);
}

void MatmulPlanner::add_source(Launch& launch, const Operand& source, std::int64_t team, bool norms) const {
    define_source(launch.jit, source.view.type, arithmetic_);
    launch.jit.integer("TEAM", team).flag("NORMALISES", norms);
    if (!norms) return;
    const MatmulParams& params = op_.matmul();
    define_moments(launch.jit.flag("HAS_GAIN", params.has_gain).flag("HAS_BIAS", params.has_bias), params.norm);
    for (const std::size_t input : {std::size_t{params.has_gain ? 1U : 0U}, op_.first_operand() - 1})
        launch.add({input_buffer(input), op_.inputs[input].offset});
    launch.add({params.norm.epsilon});
}

Operand MatmulPlanner::quantised(const Operand& source) {
    const std::int64_t padded_rows = round_up(rows(), form_.record_rows);
    const std::int64_t span = device_.kind == DeviceClass::cpu ? quantising_span_on_cpu : arithmetic_.activation_group;
    const std::int64_t blocks = batches() * padded_rows * ceil_div(padded_depth(), arithmetic_.block);
    const BufferArgument records = plan_.add_scratch(static_cast<std::size_t>(blocks * record_bytes() * planes()));

    Launch launch{.kernel = "quantise_rows"};
    define_records(launch.jit.integer("VEC", std::max(quantising_width, form_.vector_width)));
    launch.add({source.buffer, view_argument(source.view), extent_argument(source.view), records,
                static_cast<std::int32_t>(padded_depth()), static_cast<std::int32_t>(span)});
    add_source(launch, source, 1, norms_on_reading());
    launch.group_size[0] = plain_group_size(device_);
    launch.groups = {ceil_div(padded_depth(), span * launch.group_size[0]), padded_rows, batches()};
    launch.operations = static_cast<double>(source.view.count()) * operations_per_activation;
    plan_.launches.push_back(std::move(launch));
    return {records, {}};
}

void MatmulPlanner::add_right(Launch& launch, int prefetch_bytes) {
    if (op_.has_weights()) return add_packed_weights(launch, op_.weights, prefetch_bytes);
    Operand right = {input_buffer(1), op_.inputs[1]};
    if (arithmetic_.types.src != Precision::f32 && !half_codes() && !op_.right_is_constant()) {
        right = converted(plan_, {right.buffer, right.view.with_last_axes_swapped()}, arithmetic_, device_);
        right.view = right.view.with_last_axes_swapped();
    }
    launch.jit.file("DECODER", "formats/strided.cl")
        .type("RIGHT_TYPE", right.view.type)
        .flag("RIGHT_BLOCKS", is_block(right.view.type));
    launch.add({right.buffer, view_argument(right.view)});
}

void MatmulPlanner::add_experts(Launch& launch) const {
    if (op_.experts() == 0) return;
    const std::size_t ids = op_.first_operand() - 1;
    launch.jit.flag("EXPERTS", true);
    launch.add(
        {input_buffer(ids), view_argument(op_.inputs[ids]), op_.experts(), op_.matmul().expert_bytes, fault_buffer});
}

Launch MatmulPlanner::begin(std::string kernel, const Operand& left, int prefetch_bytes) {
    Launch launch{.kernel = std::move(kernel)};
    launch.add({left.buffer, view_argument(left.view)});
    add_right(launch, prefetch_bytes);
    launch.add({static_cast<std::int32_t>(arithmetic_.integer_sums ? padded_depth() : depth())});
    add_output(launch, op_);
    add_experts(launch);
    launch.jit.symbol("ACCUMULATOR_ROUNDING_0", rounding_function(arithmetic_.types.acc))
        .symbol("LEFT_T", has_records() ? "uint" : "float")
        .integer("RESULTS", op_.results())
        .file("TILE", arithmetic_.integer_sums ? "common/tile_integer.cl" : "common/tile_float.cl");
    if (has_records()) define_records(launch.jit.symbol("SCALE_ORDER", to_string(arithmetic_.types.scale_order)));
    if (!form_.staging) return launch;

    launch.jit.integer("MOST_DEPTH", form_.staging->depth)
        .flag("INTEGER_SUMS", arithmetic_.integer_sums)
        .symbol("LEFT_SPACE", left_space());
    launch.add({static_cast<std::int32_t>(depth())});
    add_source(launch, left, form_.staging->team, norms_on_reading());
    return launch;
}

void MatmulPlanner::cover_output(Launch& launch, std::int64_t group_rows, std::int64_t group_columns) const {
    launch.groups = {ceil_div(columns(), group_columns), ceil_div(rows(), group_rows), batches()};
    launch.operations = 2.0 * static_cast<double>(launch.group_count() * group_columns * op_.results() * group_rows) *
                        static_cast<double>(depth());
}

KernelPlan MatmulPlanner::finish(Launch last) {
    plan_.launches.push_back(std::move(last));
    return std::move(plan_);
}

WhyNot why_not_matmul(const KernelDesc& op, std::int64_t most_depth) {
    if (!is_float(op.inputs[0].type)) return fmt::format("it multiplies floats, not {}", to_string(op.inputs[0].type));
    if (op.inputs[0].inner_size() > most_depth) return fmt::format("K is above {}", most_depth);
    return std::nullopt;
}

std::string matmul_name(OpKind op, Path path, int rows, int columns, std::string_view suffix) {
    constexpr std::array<std::string_view, 4> paths = {"f32", "q8", "f16f32", "f16"};
    return fmt::format("{}_{}_{}x{}_{}", op == OpKind::gemm ? "gemm" : "fc_bf_tiled",
                       paths.at(static_cast<std::size_t>(path)), rows, columns, suffix);
}

std::map<std::string, int> TunedTile::parameters() const {
    return {{"rows", rows},   {"vectors", vectors}, {"item_rows", item_rows},           {"item_tiles", item_tiles},
            {"lanes", lanes}, {"slices", slices},   {"prefetch_bytes", prefetch_bytes}, {"panel_depth", panel_depth}};
}

}  // namespace keel
