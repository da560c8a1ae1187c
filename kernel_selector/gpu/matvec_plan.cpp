#include "kernel_selector/gpu/matvec_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {
namespace {

constexpr std::int64_t load_bytes = 16;
constexpr int plain_loads = 4;

/// A row this short is two loads for each work-item, so a work-group quantises it in less time than a launch takes.
constexpr std::int64_t most_staged_depth = 2048;
/// STAGED_PITCH pads the staged row by at most this many words.
constexpr std::int64_t staging_padding = 32;

/// What an H100's unit reads in about the time that it takes to stage a long row.
constexpr std::int64_t early_bytes_per_unit = 72 << 10;
/// It makes a work-group whole warps, which must hold whole groups of activations at four to a work-item.
constexpr std::int64_t slice_step = 2;
constexpr int activations_in_warp = 128;

/// A plane starts on a cache line.
constexpr std::int64_t plane_alignment = 32;
constexpr std::int64_t most_quantising_items = 256;
constexpr std::int64_t least_quantising_items = 64;

/// A join is one more launch, so K is split only where each work-item keeps this many steps.
constexpr std::int64_t least_steps_of_split = 4;
/// With fewer than this, a compute unit has too few loads in flight to hide the memory's latency.
constexpr std::int64_t items_per_compute_unit = 256;

bool has_codes(const KernelDesc& op) {
    return op.has_weights() && op.weights.is_quantised();
}

/// The tile with the lanes and slices that `groups_per_unit` gives it for this op.
MatvecTile fitted(MatvecTile tile, const KernelDesc& op, const DeviceFacts& device) {
    if (tile.groups_per_unit == 0) return tile;
    const std::int64_t items = std::int64_t{tile.lanes} * tile.slices;
    const std::int64_t tiles =
        ceil_div(op.output.inner_size(), device.compute_units * tile.groups_per_unit * packed_columns);
    const std::int64_t lanes = std::clamp(tiles * packed_columns, packed_columns, items / slice_step);
    tile.lanes = static_cast<int>(lanes);
    tile.slices = static_cast<int>(items / lanes / slice_step * slice_step);
    return tile;
}

class MatvecPlanner {
public:
    MatvecPlanner(const MatvecTile& tile, const KernelDesc& op, const DeviceFacts& device)
        : tile_(fitted(tile, op, device)), op_(op), device_(device), planner_(tile.path, op, device, left_form()) {}

    KernelPlan plan() && {
        const Operand left = has_codes(op_) && !stages() ? write_planes() : planner_.prepare_left();
        Launch launch = planner_.begin(is_direct() ? "fc_bf_tiled_direct" : "fc_bf_tiled_split", left);
        define_sums(launch.jit);
        launch.group_size = {tile_.lanes, tile_.slices, 1};
        launch.local_memory = local_memory();
        planner_.cover_output(launch, std::int64_t{tile_rows()} * (is_direct() ? tile_.slices : 1), group_columns());
        const std::int64_t splits = split_count();
        launch.groups = {launch.groups[0] * launch.groups[1], splits, launch.groups[2]};

        std::optional<Launch> join;
        if (splits > 1) join = split_depth(launch, splits);
        if (tile_.reads == WeightReads::image && device_.images != Route::portable)
            launch.add({BufferArgument{BufferArgument::Role::weight_image}});
        if (!join) return planner_.finish(std::move(launch));
        planner_.plan().launches.push_back(std::move(launch));
        return planner_.finish(std::move(*join));
    }

private:
    bool is_direct() const { return tile_.kernel == MatvecKernel::direct; }
    bool is_integer() const { return tile_.path == Path::integers; }
    std::int64_t items() const { return std::int64_t{tile_.lanes} * tile_.slices; }
    std::int64_t group_columns() const { return std::int64_t{tile_.lanes} * (is_direct() ? vector_width() : 1); }

    /// A work-item of the direct kernel holds the sums of both matrices of a gated op. One row alone would share no
    /// load.
    int tile_rows() const { return is_direct() && tile_.rows > 2 ? tile_.rows / op_.results() : tile_.rows; }

    int vector_width() const {
        if (!op_.has_weights()) return is_direct() && !is_block(op_.inputs[1].type) ? 4 : 1;
        if (tile_.reads == WeightReads::sub_group_blocks) return 1;
        return op_.weights.code_bits() == 16 ? 8 : 4;
    }

    /// The direct kernel's many rows find their weights in the cache, and need the registers for their sums.
    int step_loads() const {
        if (has_codes(op_)) return op_.weights.code_bits();
        return is_direct() && tile_.rows > 1 ? 1 : plain_loads;
    }

    /// Mali has too few registers for a whole step of codes.
    bool holds_weights() const {
        return op_.has_weights() && !(has_codes(op_) && is_direct() && tile_.reads == WeightReads::vectors);
    }

    bool stages() const {
        return !is_direct() && tile_.rows == 1 && vector_width() > 1 && (has_codes(op_) || op_.matmul().normalises) &&
               op_.inputs[0].inner_size() <= staged_depth();
    }

    std::int64_t staged_depth() const {
        return tile_.groups_per_unit == 0 ? most_staged_depth : round_up(op_.weights.depth, most_staged_depth);
    }

    /// Whether write_planes.cl joins its runs by shuffles.
    bool shuffles() const {
        return is_integer() && planner_.arithmetic().activation_group <= activations_in_warp &&
               (device_.sub_groups == Route::sub_groups_ptx || device_.sub_groups == Route::portable);
    }

    void define_early_bytes(Jit& jit) const {
        const std::int64_t tiles = std::int64_t{tile_.groups_per_unit} * op_.results() * tile_.lanes / packed_columns;
        // The last lane's place is up to 64 bytes into the tile.
        jit.integer("EARLY_BYTES", std::min(early_bytes_per_unit / tiles, op_.weights.tile_bytes() - 64));
    }

    LeftForm left_form() const {
        return stages() ? LeftForm{.staging = Staging{"__local", staged_depth(), items()}} : LeftForm{};
    }

    bool has_local_table() const {
        return !is_direct() && op_.has_weights() &&
               (op_.weights.codes == ElementType::nf4 || !op_.weights.codebook.empty());
    }

    std::int64_t local_memory() const {
        if (is_direct()) return 0;
        const std::int64_t row = is_integer() ? 5 * (staged_depth() / 8 + 16) : staged_depth() + staging_padding;
        const std::int64_t exchanged = stages() ? (shuffles() ? 1 : 4) * items() : 0;
        const std::int64_t table = !has_local_table() ? 0 : op_.weights.code_bits() <= 4 ? 16 : 256;
        return (std::max(items() * tile_.rows * vector_width(), stages() ? row : 0) + exchanged + table) * word_bytes;
    }

    /// matvec_rows.cl. The view's innermost axis counts planes.
    Operand write_planes() {
        const bool is_rounded = !is_integer() && planner_.arithmetic().types.src != Precision::f32;
        const bool norms = !is_rounded && planner_.can_norm_on_reading();
        const Operand source = is_rounded ? planner_.prepare_left() : planner_.source_rows(norms);

        const std::int64_t pitch = round_up(planner_.padded_depth() / packed_depth_step * 4, plane_alignment);
        const std::int64_t planes = is_integer() ? 5 : 8;
        Shape sizes = source.view.sizes;
        sizes.back() = planes;
        sizes.push_back(pitch);
        Operand rows = add_scratch_operand(planner_.plan(), sizes);
        rows.view = rows.view.without_axis(sizes.size() - 1);

        const auto largest_team = std::bit_floor(static_cast<std::uint64_t>(device_.largest_group));
        const std::int64_t team =
            std::clamp(static_cast<std::int64_t>(largest_team), least_quantising_items, most_quantising_items);
        Launch launch{.kernel = "matvec_rows"};
        launch.add({source.buffer, view_argument(source.view), extent_argument(source.view), rows.buffer,
                    planes * pitch, static_cast<std::int32_t>(pitch)});
        planner_.add_source(launch, source, team, norms);
        launch.jit.integer("VEC", 4)
            .flag("ALIGNED_VECTORS", true)
            .flag("INTEGER_SUMS", is_integer())
            .symbol("LEFT_T", is_integer() ? "uint" : "float")
            .symbol("LEFT_SPACE", "__global");
        if (is_integer()) planner_.define_records(launch.jit);
        if (shuffles()) define_sub_groups(launch.jit, device_);
        launch.group_size[0] = team;
        launch.groups = {ceil_div(planner_.depth(), 4 * team), planner_.rows(), planner_.batches()};
        launch.local_memory = 4 * team * word_bytes;
        launch.operations = static_cast<double>(source.view.count()) * operations_per_activation;
        planner_.plan().launches.push_back(std::move(launch));
        return rows;
    }

    void define_sums(Jit& jit) const {
        jit.integer("VEC", vector_width())
            .integer("TILE_M", tile_rows())
            .integer("LANES", tile_.lanes)
            .integer("SLICES", tile_.slices)
            .integer("STEP_LOADS", step_loads())
            .flag("STAGES", stages())
            .flag("INTEGER_SUMS", is_integer())
            .flag("PLAIN_FLOATS", !has_codes(op_))
            .symbol("LEFT_SPACE", stages() ? "__local" : "__global");
        if (holds_weights()) jit.integer("HELD_VECTORS", has_codes(op_) ? step_loads() : 1);
        if (op_.has_weights() && vector_width() > 1) jit.flag("ALIGNED_VECTORS", true);
        if (has_local_table()) jit.flag("LOCAL_TABLE", true);
        if (is_integer()) define_route(jit, device_.dot);
        if (stages() && shuffles()) define_sub_groups(jit, device_);
        if (tile_.groups_per_unit != 0 && device_.dot == Route::dot_ptx) define_early_bytes(jit);
        if (tile_.reads == WeightReads::image) define_route(jit, device_.images);
        if (tile_.reads == WeightReads::sub_group_blocks)
            define_route(jit.flag("BLOCK_READS", true), device_.block_reads);
    }

    /// Enough work-groups for all compute units. It depends on no count of rows, so a new one builds no program.
    /// Experts and the batches of a gemm bring work-groups of their own.
    std::int64_t split_count() const {
        if (!op_.has_weights() || op_.experts() != 0 || tile_.groups_per_unit != 0 || (is_direct() && tile_.rows > 1))
            return 1;
        const std::int64_t parts = is_direct() ? 1 : items() * vector_width() / tile_.lanes / op_.results();
        const std::int64_t step =
            has_codes(op_) ? std::max<std::int64_t>(planner_.arithmetic().block, packed_depth_step) : plain_loads;
        const std::int64_t groups = std::max<std::int64_t>(ceil_div(planner_.columns(), group_columns()), 1);
        const std::int64_t wanted = ceil_div(device_.compute_units * items_per_compute_unit, groups * items());
        return std::max<std::int64_t>(std::min(wanted, planner_.depth() / (parts * step * least_steps_of_split)), 1);
    }

    /// Makes `launch` leave partial sums, and gives the launch that joins them.
    Launch split_depth(Launch& launch, std::int64_t splits) {
        const std::int64_t sums = op_.output.count() * op_.results() * splits;
        const BufferArgument partial_sums = planner_.plan().add_scratch(static_cast<std::size_t>(sums * word_bytes));
        launch.jit.flag("SPLITS_DEPTH", true);
        launch.add({partial_sums, static_cast<std::int32_t>(splits)});

        Launch join{.kernel = "matvec_join"};
        join.add({partial_sums, static_cast<std::int32_t>(splits)});
        add_output(join, op_);
        join.jit.integer("VEC", 1)
            .integer("RESULTS", op_.results())
            .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(planner_.arithmetic().types.acc));
        join.group_size[0] = plain_group_size(device_);
        join.groups = {ceil_div(planner_.columns(), join.group_size[0]), planner_.rows(), planner_.batches()};
        join.operations = static_cast<double>(sums);
        return join;
    }

    MatvecTile tile_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    MatmulPlanner planner_;
};

WhyNot why_not_image(const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_route(device.images, "weights through images")) return reason;
    const WeightLayout& weights = op.weights;
    std::int64_t end = 0;
    for (const WeightPart& part : weights.parts) {
        if (part.first_tile > 0) end = std::max(end, weights.tile_offset(part.first_tile - 1));
    }
    end = std::max(end, weights.tile_offset(weights.tiles() - 1)) + weights.tile_bytes();
    end += std::max<std::int64_t>(op.experts() - 1, 0) * op.matmul().expert_bytes;
    if (end <= device.largest_image * load_bytes) return std::nullopt;
    return fmt::format("its weights end at byte {} of their buffer, and an image reaches {}", end,
                       device.largest_image * load_bytes);
}

}  // namespace

WhyNot why_not_matvec(const MatvecTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_matmul(op)) return reason;
    const auto is_aligned = [](const WeightPart& part) { return part.offset % load_bytes == 0; };
    if (op.has_weights() &&
        (!std::ranges::all_of(op.weights.parts, is_aligned) || op.matmul().expert_bytes % load_bytes != 0))
        return fmt::format("its weights do not start at a multiple of {} bytes", load_bytes);
    // Rows, columns and batches have 32 bits, and so has the index that tiles of rows and of columns share.
    const std::int64_t columns = op.output.inner_size();
    const std::int64_t rows = op.output.inner_size(1);
    const std::int64_t tiles = ceil_div(columns, packed_columns) * ceil_div(rows, std::max(tile.rows / 2, 1));
    if (std::max({rows, columns, tiles, op.output.block_count(2)}) > std::numeric_limits<std::int32_t>::max())
        return "its output is too large";
    if (tile.groups_per_unit != 0 && op.experts() != 0)
        return "each expert's work-groups would stage a row of their own";
    if (tile.groups_per_unit != 0 && arithmetic_of(tile.path, op).activation_group > activations_in_warp)
        return fmt::format("it takes groups of up to {} activations", activations_in_warp);
    if (tile.reads == WeightReads::image) return why_not_image(op, device);
    if (tile.reads == WeightReads::sub_group_blocks) return why_not_route(device.block_reads, "block reads");
    return std::nullopt;
}

KernelPlan plan_matvec(const MatvecTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    return MatvecPlanner(tile, op, device).plan();
}

}  // namespace keel
