#include "kernel_selector/variants/matmul_plan.hpp"

#include <fmt/core.h>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t largest_depth = std::int64_t{1} << 30;
constexpr std::int64_t least_items_per_core = 2;
constexpr int panel_depth = 256;
constexpr int stage_depth = 32;  // STAGE_DEPTH in fc_bf_tiled_local.cl
constexpr std::int64_t short_stream_depth = 8192;
constexpr std::int64_t long_stream_depth = 65536;
constexpr std::int64_t weights_per_ticket = 65536;
constexpr int quantising_width = 8;
constexpr std::int64_t quantising_span_on_cpu = 4096;
constexpr double operations_per_activation = 8;

struct Operand {
    BufferArgument buffer;
    TensorView view;
};

class MatmulPlanner {
public:
    MatmulPlanner(const MatmulTile& tile, const OpDesc& op, const DeviceFacts& device)
        : tile_(tile),
          op_(op),
          device_(device),
          arithmetic_(tile.sums == Sums::floats ? float_arithmetic(op) : integer_arithmetic(op)) {}

    KernelPlan plan() && {
        Launch launch;
        Operand left = {input_buffer(0), op_.inputs[0]};
        if (tile_.kernel != MatmulKernel::stream)
            left = arithmetic_.integer_sums ? quantised_left() : float_operand(left, op_.matmul.left_is_constant);
        launch.add({left.buffer, view_argument(left.view)});
        add_right(launch);
        launch.add({static_cast<std::int32_t>(arithmetic_.integer_sums ? op_.weights.padded_depth() : depth())});
        add_output(launch, op_);
        define_arithmetic(launch.jit);
        shape_launch(launch);
        plan_.launches.push_back(std::move(launch));
        return std::move(plan_);
    }

private:
    std::int64_t depth() const { return op_.inputs[0].inner_size(); }
    std::int64_t rows() const { return op_.output.inner_size(1); }
    std::int64_t batches() const { return op_.output.block_count(2); }
    bool wide_codes() const { return tile_.sums == Sums::avx2 && bit_width(op_.weights.codes) == 8; }
    int record_rows() const { return tile_.kernel == MatmulKernel::local ? tile_.group_rows() : tile_.rows; }
    std::int64_t record_bytes() const {
        return std::int64_t{arithmetic_.block} * (wide_codes() ? 2 : 1) + 2 * word_bytes;
    }

    void define_records(Jit& jit) const {
        jit.integer("BLOCK", arithmetic_.block)
            .integer("RECORD_ROWS", record_rows())
            .flag("WIDE_CODES", wide_codes())
            .symbol("RECORD_SPACE", tile_.kernel == MatmulKernel::stream ? "__private" : "__global");
    }

    void define_source(Jit& jit, ElementType type, Precision src, int group) const {
        jit.type("INPUT_TYPE", type)
            .integer("ACTIVATION_GROUP", group)
            .integer("LARGEST_CODE", arithmetic_.largest_code())
            .symbol("SOURCE_ROUNDING_0", rounding_function(src, arithmetic_.scaled_src));
    }

    Launch prologue(const std::string& kernel, const Operand& source, Precision src, int group) const {
        Launch launch{.kernel = kernel};
        define_source(launch.jit, source.view.type, src, group);
        launch.add({source.buffer, view_argument(source.view), extent_argument(source.view)});
        launch.group_size[0] = plain_group_size(device_);
        launch.operations = static_cast<double>(source.view.count()) * operations_per_activation;
        return launch;
    }

    Operand quantised_left() {
        const std::int64_t padded_depth = op_.weights.padded_depth();
        const std::int64_t padded_rows = round_up(rows(), record_rows());
        const std::int64_t span =
            device_.kind == DeviceClass::cpu ? quantising_span_on_cpu : arithmetic_.activation_group;
        const std::int64_t blocks = batches() * padded_rows * ceil_div(padded_depth, arithmetic_.block);
        const BufferArgument records = plan_.add_scratch(static_cast<std::size_t>(blocks * record_bytes()));

        Launch launch = prologue("quantise_rows", {input_buffer(0), op_.inputs[0]}, arithmetic_.types.src,
                                 arithmetic_.activation_group);
        define_records(launch.jit.integer("VEC", quantising_width));
        launch.add({records, static_cast<std::int32_t>(padded_depth), static_cast<std::int32_t>(span)});
        launch.groups = {ceil_div(padded_depth, span * launch.group_size[0]), padded_rows, batches()};
        plan_.launches.push_back(std::move(launch));
        return {records, {}};
    }

    /// Rows along K as f32, rounded as the arithmetic says.
    Operand float_operand(const Operand& source, bool is_constant = false) {
        const Precision src = is_constant ? Precision::f32 : arithmetic_.types.src;
        if (source.view.type == ElementType::f32 && src == Precision::f32) return source;
        const bool quantise = is_quantised(src);
        const int group = quantise ? arithmetic_.activation_group : default_activation_group;
        const TensorView dense = TensorView::dense(ElementType::f32, source.view.sizes);
        const BufferArgument converted = plan_.add_scratch(static_cast<std::size_t>(dense.count() * word_bytes));

        Launch launch = prologue("convert_source", source, src, group);
        launch.jit.integer("VEC", 1).flag("QUANTISE", quantise);
        launch.add({converted});
        launch.groups = {ceil_div(depth(), group * launch.group_size[0]), dense.block_count(1), 1};
        plan_.launches.push_back(std::move(launch));
        return {converted, dense};
    }

    void add_right(Launch& launch) {
        if (op_.has_weights()) return add_packed_weights(launch, op_.weights, tile_.prefetch_bytes);
        Operand right = {input_buffer(1), op_.inputs[1]};
        if (arithmetic_.types.src != Precision::f32 && !op_.matmul.right_is_constant) {
            right = float_operand({right.buffer, right.view.with_last_axes_swapped()});
            right.view = right.view.with_last_axes_swapped();
        }
        launch.jit.file("DECODER", "decoders/strided.cl").type("RIGHT_TYPE", right.view.type);
        launch.add({right.buffer, view_argument(right.view)});
    }

    void define_arithmetic(Jit& jit) const {
        jit.symbol("ACCUMULATOR_ROUNDING_0", rounding_function(arithmetic_.types.acc))
            .symbol("LEFT_T", arithmetic_.integer_sums ? "uint" : "float")
            .file("TILE", arithmetic_.integer_sums ? "include/tile_integer.cl" : "include/tile_float.cl");
        if (!arithmetic_.integer_sums) {
            if (device_.avx2 != Dot::none && tile_.vector_width == lanes_of(Dot::avx2)) define_dot(jit, Dot::avx2);
            return;
        }
        define_records(jit.symbol("SCALE_ORDER", to_string(arithmetic_.types.scale_order)));
        define_dot(jit, tile_.sums == Sums::vnni   ? device_.vnni
                        : tile_.sums == Sums::avx2 ? device_.avx2
                                                   : Dot::portable);
    }

    void shape_stream(Launch& launch) const {
        launch.kernel = "fc_bf_tiled_stream";
        define_source(launch.jit, op_.inputs[0].type, arithmetic_.types.src, arithmetic_.activation_group);
        launch.jit.integer("MOST_DEPTH", depth() <= short_stream_depth ? short_stream_depth : long_stream_depth);
        const std::int64_t span =
            round_up(ceil_div(weights_per_ticket, std::max<std::int64_t>(depth(), 1)), tile_.group_columns());
        const std::int64_t tickets = batches() * ceil_div(rows(), tile_.rows) * ceil_div(op_.output.inner_size(), span);
        launch.add({static_cast<std::int32_t>(depth()), static_cast<std::int32_t>(span), counter_buffer,
                    static_cast<std::int32_t>(tickets)});
        launch.groups = {std::min(device_.compute_units, tickets), 1, 1};
    }

    /// Rows for each work-item, in shares that are equal, and many enough to keep every core busy to the end.
    std::int64_t share_rows(Launch& launch, std::int64_t columns) const {
        const std::int64_t other_items =
            std::max<std::int64_t>(1, ceil_div(op_.output.inner_size(), columns) * batches());
        const std::int64_t shares = std::max(ceil_div(rows(), tile_.group_rows()),
                                             ceil_div(least_items_per_core * device_.compute_units, other_items));
        const std::int64_t share = round_up(std::max<std::int64_t>(1, ceil_div(rows(), shares)), tile_.rows);
        launch.add({static_cast<std::int32_t>(share)});
        return share;
    }

    void shape_launch(Launch& launch) const {
        launch.jit.integer("VEC", tile_.vector_width).integer("TILE_M", tile_.rows).integer("TILE_V", tile_.vectors);
        launch.group_size = {tile_.lanes, tile_.slices, 1};
        std::int64_t columns = tile_.group_columns();
        std::int64_t group_rows = tile_.group_rows();
        switch (tile_.kernel) {
            case MatmulKernel::stream: return shape_stream(launch);
            case MatmulKernel::registers:
                launch.kernel = "fc_bf_tiled";

                if (tile_.vector_width == 1) columns *= launch.group_size[0] = plain_group_size(device_);
                group_rows = share_rows(launch, columns);
                break;
            case MatmulKernel::panel:
                launch.kernel = "fc_bf_tiled_panel";
                launch.jit.integer("ITEM_ROWS", tile_.item_rows)
                    .integer("ITEM_TILES", tile_.item_tiles)
                    .integer("PANEL_DEPTH", panel_depth);
                group_rows = share_rows(launch, columns);
                break;
            case MatmulKernel::split:
                launch.kernel = "fc_bf_tiled_split";
                launch.jit.integer("LANES", tile_.lanes).integer("SLICES", tile_.slices);
                launch.local_memory = tile_.rows * launch.items_per_group() * word_bytes;
                break;
            case MatmulKernel::local:
                launch.kernel = arithmetic_.integer_sums ? "fc_bf_tiled_local_q8" : "fc_bf_tiled_local";
                launch.jit.integer("LANES", tile_.lanes).integer("SLICES", tile_.slices);
                launch.local_memory = (tile_.group_rows() + tile_.group_columns()) *
                                      (arithmetic_.integer_sums ? record_bytes() : (stage_depth + 1) * word_bytes);
                break;
        }
        launch.groups = {ceil_div(op_.output.inner_size(), columns), ceil_div(rows(), group_rows), batches()};
        launch.operations =
            2.0 * static_cast<double>(launch.group_count() * columns * group_rows) * static_cast<double>(depth());
    }

    const MatmulTile& tile_;
    const OpDesc& op_;
    const DeviceFacts& device_;
    Arithmetic arithmetic_;
    KernelPlan plan_;
};

}  // namespace

int MatmulTile::group_rows() const {
    if (kernel == MatmulKernel::local) return rows * slices;
    return item_rows != 0 ? item_rows : rows;
}

WhyNot why_not_matmul(const MatmulTile& tile, const OpDesc& op, const DeviceFacts& device) {
    if (!is_float(op.inputs[0].type)) return fmt::format("it multiplies floats, not {}", to_string(op.inputs[0].type));
    const std::int64_t most_depth = tile.kernel == MatmulKernel::stream ? long_stream_depth : largest_depth;
    if (op.inputs[0].inner_size() > most_depth) return fmt::format("K is above {}", most_depth);
    if (tile.kernel == MatmulKernel::stream && device.launch_budget != 0) return "needs launches that are never split";
    if (tile.sums == Sums::avx2 && device.avx2 == Dot::none)
        return "needs AVX2, which the device lacks or failed the probe of";
    if (tile.sums == Sums::vnni && device.vnni == Dot::none) {
        return "needs AVX-512 VNNI, which the device lacks or failed the probe of";
    }
    return std::nullopt;
}

KernelPlan plan_matmul(const MatmulTile& tile, const OpDesc& op, const DeviceFacts& device) {
    return MatmulPlanner(tile, op, device).plan();
}

}  // namespace keel
