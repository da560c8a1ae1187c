// The GPU's matmul variants for one row or a few, and those for any number on Mali and Adreno.
#include "kernel_selector/gpu/matvec_plan.hpp"
#include "kernel_selector/variants/matmul_families.hpp"
#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {
namespace {

struct TunedMatvec {
    std::string suffix;
    Niche niche;
    MatvecTile tile;  ///< for each of the two paths
};

constexpr std::int64_t few = 8;
constexpr std::int64_t many = Niche{}.most_size;
constexpr int direct_columns = 4;

constexpr Niche gpu(std::int64_t most_rows, std::int64_t least_rows = 0) {
    return {DeviceClass::gpu, most_rows, least_rows};
}
constexpr Niche mali(std::int64_t most_rows) {
    return {.device = DeviceClass::gpu, .most_size = most_rows, .without_dedicated_local_memory = true};
}

using enum MatvecKernel;
using enum WeightReads;

// Mali's 64 registers hold no more than two rows.
// clang-format off
const TunedMatvec tiles[] = {
    {"direct", mali(1),            {.kernel = direct, .rows = 1, .lanes = 32, .slices = 1}},
    {"direct", mali(many),         {.kernel = direct, .rows = 2, .lanes = 16, .slices = 4}},
    {"image",  gpu(1),             {.rows = 1, .slices = 16, .reads = image}},
    {"image",  gpu(few),           {.rows = 4, .slices = 8, .reads = image}},
    {"image",  gpu(many, few + 1), {.kernel = direct, .rows = 4, .lanes = 16, .slices = 8, .reads = image}},
    {"split",  gpu(1),             {.rows = 1, .slices = 16}},
    {"split",  gpu(few),           {.rows = 4, .slices = 8}},
};

/// Intel's block reads give a lane one word, and not 16 bytes, so these run only where a tuning finds them faster.
const TunedMatvec block_tiles[] = {
    {"blocks", gpu(1),   {.path = Path::integers, .rows = 1, .slices = 16, .reads = sub_group_blocks}},
    {"blocks", gpu(few), {.path = Path::integers, .rows = 4, .slices = 8, .reads = sub_group_blocks}},
};

/// One launch, in place of one that quantises the row and one that multiplies. NVIDIA has the registers for 768
/// work-items of a K-quant, and not for 1024.
const TunedMatvec whole_row_tiles[] = {
    {"whole_s48", gpu(1), {.path = Path::integers, .slices = 48, .groups_per_unit = 1}},
    {"whole_s32", gpu(1), {.path = Path::integers, .slices = 32, .groups_per_unit = 2}},
    {"whole_s16", gpu(1), {.path = Path::integers, .slices = 16, .groups_per_unit = 4}},
};
// clang-format on

void add_matvec(std::vector<Variant>& variants, OpKind op, const TunedMatvec& tuned) {
    const MatvecTile& tile = tuned.tile;
    if (op == OpKind::gemm && (tile.path == Path::integers || tile.reads != vectors)) return;
    variants.push_back({
        .name =
            matmul_name(op, tile.path, tile.rows, tile.kernel == direct ? direct_columns : tile.lanes, tuned.suffix),
        .op = op,
        .niche = tuned.niche,
        .path = tile.path,
        .why_not = [tile](const KernelDesc& desc,
                          const DeviceFacts& device) { return why_not_matvec(tile, desc, device); },
        .plan = [tile](const KernelDesc& desc, const DeviceFacts& device) { return plan_matvec(tile, desc, device); },
        .parameters = TunedTile{.rows = tile.rows, .lanes = tile.lanes, .slices = tile.slices}.parameters(),
    });
}

std::vector<TunedMatvec> on_both_paths() {
    std::vector<TunedMatvec> all;
    for (const Path path : {Path::integers, Path::floats}) {
        for (const TunedMatvec& tuned : tiles) all.emplace_back(tuned).tile.path = path;
    }
    return all;
}

void add_neighbours_of(std::vector<Variant>& variants, OpKind op, const TunedMatvec& tuned) {
    const MatvecTile& tile = tuned.tile;
    std::vector<std::pair<std::string, MatvecTile>> found;
    if (tile.kernel == direct) {
        add_neighbours(found, tile, &MatvecTile::lanes, "l", {16, 32, 64});
        if (tile.rows > 1) add_neighbours(found, tile, &MatvecTile::rows, "r", {2, 4, 8});
    } else {
        add_neighbours(found, tile, &MatvecTile::slices, "s", {4, 8, 32});
        if (tile.reads != sub_group_blocks) add_neighbours(found, tile, &MatvecTile::lanes, "l", {32});
    }
    for (const auto& [suffix, neighbour] : found)
        add_matvec(variants, op, {tuned.suffix + suffix, tuned.niche, neighbour});
}

}  // namespace

void add_gpu_matvecs(std::vector<Variant>& variants, OpKind op) {
    for (const TunedMatvec& tuned : on_both_paths()) add_matvec(variants, op, tuned);
}

void add_gpu_matvec_alternatives(std::vector<Variant>& variants, OpKind op) {
    for (const TunedMatvec& tuned : on_both_paths()) add_neighbours_of(variants, op, tuned);
    for (const TunedMatvec& tuned : whole_row_tiles) add_matvec(variants, op, tuned);
    for (const TunedMatvec& tuned : block_tiles) {
        add_matvec(variants, op, tuned);
        add_neighbours_of(variants, op, tuned);
    }
}

}  // namespace keel
