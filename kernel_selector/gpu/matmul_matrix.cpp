// The GPU's matmul variants for many rows on matrix units.
#include <algorithm>
#include <limits>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/gpu/matrix_tile.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/matmul_families.hpp"
#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {
namespace {

constexpr std::int64_t least_rows = 9;
constexpr int quantising_width = 8;
constexpr int quantising_items = 128;

// A shorter split spends more on filling its pipeline and on its partial sums than it gains.
constexpr std::int64_t least_split_depth = 512;
constexpr std::int64_t most_splits = 16;

struct Tuned {
    MatrixTile tile;
    std::int64_t most_rows = std::numeric_limits<std::int64_t>::max();

    /// The tallest tile gets rows enough to fill a GPU.
    bool may_split() const { return tile.rows <= 32; }
};

/// A lane of Intel's has 128 registers where the others have 256, and a wave of CDNA has twice the lanes.
MatrixTile tall_tile(const HalfLayout& layout) {
    if (layout.is_intel()) return {layout, 64, 128, 16, 2 * layout.rows};
    return {layout, 128, 128, 64, layout.lanes()};
}

/// Half the tall tile's rows, for twice the work-groups with half the registers or half the warps.
MatrixTile halved_tile(const HalfLayout& layout) {
    MatrixTile tile = tall_tile(layout);
    tile.rows /= 2;
    tile.warp_rows = std::max(tile.warp_rows / 2, 16);
    return tile;
}

/// Q2_K has a scale and an offset for each 16 depths. With those the tall tile passes NVIDIA's 48 KB of local memory.
bool needs_halved_tile(const HalfLayout& layout, Path path) {
    return path == Path::integers && layout.suffix == "mma";
}

MatrixTile short_tile(const HalfLayout& layout, int rows) {
    return {layout, rows, 64, rows, layout.rows, layout.is_intel() ? 16 : 32};
}

/// Up to 128 rows, tall tiles would leave most of a large GPU idle.
std::vector<Tuned> tiles_for(const HalfLayout& layout, OpKind op) {
    if (op == OpKind::gemm) return {{tall_tile(layout)}};
    return {{short_tile(layout, 16), 16}, {short_tile(layout, 32), 128}, {tall_tile(layout)}};
}

/// The warps that keep the memory busy. Intel's compute unit is one vector engine, and the others' is a whole core.
std::int64_t wanted_warps(const HalfLayout& layout, const DeviceFacts& device) {
    return device.compute_units * (layout.is_intel() ? 4 : 16);
}

class MatrixPlanner {
public:
    MatrixPlanner(const Tuned& tuned, Path path, const KernelDesc& op, const DeviceFacts& device)
        : tuned_(tuned),
          tile_(tuned.tile),
          op_(op),
          device_(device),
          planner_(path, op, device, {.record_rows = tile_.rows}),
          slices_(tile_, op, planner_.arithmetic()),
          slice_count_(slices_.count(planner_.depth())) {}

    KernelPlan plan() && {
        Launch launch = planner_.begin("fc_bf_tiled_matrix", quantised());
        slices_.define_pipeline(launch, device_);
        launch.add({static_cast<std::int32_t>(slice_count_)});
        planner_.cover_output(launch, tile_.rows, tile_.columns / op_.results());
        std::swap(launch.groups[0], launch.groups[1]);
        // Decided without the rows, so that a new count of them builds no program.
        const bool splits = splits_for(launch.groups[1]) > 1;
        launch.jit.file("ROW_SOURCE", "gpu/slice_rows.cl").flag("SPLITS_K", splits);
        return planner_.finish(splits ? split_and_join(std::move(launch)) : std::move(launch));
    }

private:
    std::int64_t splits_for(std::int64_t groups) const {
        // Experts bring many tiles of their own, and KEEL_NARROWEST shows what one long sum loses.
        if (!tuned_.may_split() || op_.experts() != 0 || op_.promise.narrowest) return 1;
        const std::int64_t wanted =
            wanted_warps(tile_.layout, device_) / std::max<std::int64_t>(groups * tile_.warps(), 1);
        return std::max<std::int64_t>(1, std::min({wanted, planner_.depth() / least_split_depth, most_splits}));
    }

    Operand quantised() {
        const Operand source = planner_.source_rows(false);
        const std::int64_t row_tiles = ceil_div(planner_.rows(), tile_.rows);
        const std::int64_t count = planner_.batches() * row_tiles * slices_.planes() * slice_count_;
        const BufferArgument slices = planner_.plan().add_scratch(static_cast<std::size_t>(count * slices_.bytes()));

        Launch launch{.kernel = "quantise_slices"};
        const std::int64_t groups = std::max(quantising_items / tile_.rows, 1);
        planner_.define_records(launch.jit);
        slices_.define(launch.jit.integer("VEC", quantising_width).integer("GROUPS", groups));
        launch.add({source.buffer, view_argument(source.view), extent_argument(source.view), slices,
                    static_cast<std::int32_t>(slice_count_)});
        planner_.add_source(launch, source, 1, false);
        launch.group_size = {tile_.rows, groups, 1};
        launch.groups = {row_tiles,
                         ceil_div(slice_count_ * slices_.depth(), groups * planner_.arithmetic().activation_group),
                         planner_.batches()};
        launch.local_memory = groups * std::int64_t{sizeof(std::uint32_t)};
        launch.operations = static_cast<double>(source.view.count()) * operations_per_activation;
        planner_.plan().launches.push_back(std::move(launch));
        return {slices, {}};
    }

    /// Adds the matmul to the plan, and gives the launch that joins its splits.
    Launch split_and_join(Launch matmul) {
        const std::int64_t split_slices =
            round_up(ceil_div(slice_count_, splits_for(matmul.group_count())), slices_.in_block());
        const auto splits = static_cast<std::int32_t>(ceil_div(slice_count_, split_slices));
        const std::int64_t sums = op_.output.count() * op_.results() * splits;
        const BufferArgument partial_sums = planner_.plan().add_scratch(static_cast<std::size_t>(sums) * sizeof(float));
        matmul.add({static_cast<std::int32_t>(split_slices), splits, partial_sums});
        matmul.groups[2] *= splits;
        planner_.plan().launches.push_back(std::move(matmul));

        Launch join{.kernel = "fc_join_splits"};
        join.jit.integer("VEC", 1)
            .integer("RESULTS", op_.results())
            .symbol("ACCUMULATOR_ROUNDING_0", rounding_function(planner_.arithmetic().types.acc));
        join.add({partial_sums, splits});
        add_output(join, op_);
        join.group_size[0] = plain_group_size(device_);
        join.groups = {ceil_div(planner_.columns(), join.group_size[0]), planner_.rows(), planner_.batches()};
        join.operations = static_cast<double>(sums);
        return join;
    }

    const Tuned& tuned_;
    const MatrixTile& tile_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    MatmulPlanner planner_;
    Slices slices_;
    std::int64_t slice_count_;
};

void add(std::vector<Variant>& variants, OpKind op, Path path, const Tuned& tuned) {
    if (op == OpKind::gemm && path == Path::integers) return;
    const MatrixTile& tile = tuned.tile;
    variants.push_back({
        .name = matmul_name(op, path, tile.rows, tile.columns, tile.layout.suffix),
        .op = op,
        .niche = {.device = DeviceClass::gpu, .most_size = tuned.most_rows, .least_size = least_rows},
        .path = path,
        .why_not =
            [=](const KernelDesc& desc, const DeviceFacts& device) {
                if (auto reason = why_not_matmul(desc)) return reason;
                return why_not_half_matrix(tile.layout, half_type_of(arithmetic_of(path, desc)), device);
            },
        .plan = [=](const KernelDesc& desc,
                    const DeviceFacts& device) { return MatrixPlanner(tuned, path, desc, device).plan(); },
        .parameters = tile.parameters(),
    });
}

}  // namespace

void add_gpu_matrix_matmuls(std::vector<Variant>& variants, OpKind op) {
    for (const Path path : {Path::integers, Path::half_products}) {
        for (const HalfLayout& layout : half_layouts) {
            for (const Tuned& tuned : tiles_for(layout, op)) add(variants, op, path, tuned);
            if (needs_halved_tile(layout, path)) add(variants, op, path, {halved_tile(layout)});
        }
    }
}

void add_gpu_matrix_matmul_alternatives(std::vector<Variant>& variants, OpKind op) {
    for (const Path path : {Path::integers, Path::half_products}) {
        for (const HalfLayout& layout : half_layouts) {
            if (!needs_halved_tile(layout, path)) add(variants, op, path, {halved_tile(layout)});
        }
    }
}

}  // namespace keel
