// The variants of fc_bf_tiled and of the batched GEMM, which share their templates.
#include <fmt/core.h>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"
#include "kernel_selector/variants/matmul_plan.hpp"

namespace keel {
namespace {

struct Tuned {
    std::string suffix;
    Niche niche;
    MatmulTile tile;
};

constexpr std::int64_t many = Niche{}.most_size;
constexpr int streaming = 1536;

constexpr Niche cpu(std::int64_t most_rows, int vector_width = 0) {
    return {DeviceClass::cpu, most_rows, 0, vector_width};
}
constexpr Niche gpu(std::int64_t most_rows) {
    return {DeviceClass::gpu, most_rows};
}
constexpr Niche many_on_gpu = {DeviceClass::gpu, many, 9};

using enum MatmulKernel;

// clang-format off
const Tuned integer_tiles[] = {
    {"vnni",     cpu(1),    {.kernel = stream, .sums = Sums::vnni, .vector_width = 16, .rows = 1, .vectors = 2, .prefetch_bytes = streaming}},
    {"vnni",     cpu(4),    {.kernel = stream, .sums = Sums::vnni, .vector_width = 16, .rows = 4, .vectors = 2, .prefetch_bytes = streaming}},
    {"vnni",     cpu(many), {.sums = Sums::vnni, .vector_width = 16, .rows = 6, .vectors = 2, .item_rows = 66}},
    {"avx2",     cpu(1),    {.kernel = stream, .sums = Sums::avx2, .vector_width = 8, .rows = 1, .vectors = 4, .prefetch_bytes = streaming}},
    {"avx2",     cpu(2),    {.kernel = stream, .sums = Sums::avx2, .vector_width = 8, .rows = 2, .vectors = 2, .prefetch_bytes = streaming}},
    {"avx2",     cpu(many), {.sums = Sums::avx2, .vector_width = 8, .rows = 4, .vectors = 2, .item_rows = 128}},
    {"vector8",  cpu(2),    {.kernel = stream, .sums = Sums::portable, .vector_width = 8, .rows = 1, .vectors = 2}},
    {"blocks",   gpu(1),    {.kernel = split, .sums = Sums::portable, .rows = 1, .lanes = 16, .slices = 16, .block_reads = true}},
    {"blocks",   gpu(8),    {.kernel = split, .sums = Sums::portable, .rows = 4, .lanes = 16, .slices = 8, .block_reads = true}},
    {"split",    gpu(1),    {.kernel = split, .sums = Sums::portable, .rows = 1, .lanes = 16, .slices = 16}},
    {"split",    gpu(8),    {.kernel = split, .sums = Sums::portable, .rows = 4, .lanes = 16, .slices = 8}},
    {"local",    gpu(many), {.kernel = local, .sums = Sums::portable, .rows = 4, .vectors = 4, .lanes = 16, .slices = 16}},
    {"local",    gpu(many), {.kernel = local, .sums = Sums::portable, .rows = 4, .vectors = 4, .lanes = 8, .slices = 8}},
    {"direct",   many_on_gpu, {.sums = Sums::portable, .rows = 4, .vectors = 2}},
};

const Tuned float_tiles[] = {
    {"vector16", cpu(1, 16),    {.kernel = stream, .vector_width = 16, .rows = 1, .vectors = 2, .prefetch_bytes = streaming}},
    {"vector16", cpu(8, 16),    {.vector_width = 16, .rows = 4, .vectors = 2, .item_rows = 8, .prefetch_bytes = streaming}},
    {"panel16",  cpu(many, 16), {.kernel = panel, .vector_width = 16, .rows = 6, .vectors = 2, .item_rows = 384, .item_tiles = 3}},
    {"vector8",  cpu(1),        {.kernel = stream, .vector_width = 8, .rows = 1, .vectors = 4, .prefetch_bytes = streaming}},
    {"vector8",  cpu(8),        {.vector_width = 8, .rows = 4, .vectors = 2, .item_rows = 8, .prefetch_bytes = streaming}},
    {"panel8",   cpu(many),     {.kernel = panel, .vector_width = 8, .rows = 3, .vectors = 4, .item_rows = 384, .item_tiles = 3}},
    {"split",    gpu(1),        {.kernel = split, .rows = 1, .lanes = 16, .slices = 16}},
    {"split",    gpu(8),        {.kernel = split, .rows = 4, .lanes = 16, .slices = 8}},
    {"local",    gpu(many),     {.kernel = local, .sums = Sums::halves, .rows = 4, .vectors = 4, .lanes = 16, .slices = 16}},
    {"local",    gpu(many),     {.kernel = local, .rows = 4, .vectors = 4, .lanes = 16, .slices = 16}},
    {"local",    gpu(many),     {.kernel = local, .rows = 4, .vectors = 4, .lanes = 8, .slices = 8}},
    {"direct",   many_on_gpu, {.rows = 4, .vectors = 2}},
};
// clang-format on

std::string_view path_name(Path path) {
    constexpr std::array<std::string_view, 4> names = {"f32", "q8", "f16f32", "f16"};
    return names.at(static_cast<std::size_t>(path));
}

void add(std::vector<Variant>& variants, OpKind op, const Tuned& tuned) {
    MatmulTile tile = tuned.tile;
    // Only packed weights stream.
    if (op == OpKind::gemm && tile.kernel == stream) tile.kernel = registers;
    const int rows = tile.kernel >= local ? tile.group_rows() : tile.rows;
    const std::string name =
        fmt::format("{}_{}_{}x{}_{}", op == OpKind::gemm ? "gemm" : "fc_bf_tiled", path_name(tile.path()), rows,
                    tile.group_columns() / tile.item_tiles, tuned.suffix);
    variants.push_back({
        .name = name,
        .op = op,
        .niche = tuned.niche,
        .path = tile.path(),
        .why_not = [tile](const OpDesc& desc, const DeviceFacts& device) { return why_not_matmul(tile, desc, device); },
        .plan = [tile](const OpDesc& desc, const DeviceFacts& device) { return plan_matmul(tile, desc, device); },
        .parameters = {{"rows", tile.rows},
                       {"vectors", tile.vectors},
                       {"item_rows", tile.item_rows},
                       {"item_tiles", tile.item_tiles},
                       {"lanes", tile.lanes},
                       {"slices", tile.slices},
                       {"prefetch_bytes", tile.prefetch_bytes},
                       {"panel_depth", tile.panel_depth}},
    });
}

void add_matrix_tiles(std::vector<Variant>& variants, OpKind op, Sums sums) {
    for (const auto& [layout, suffix] : matrix_layouts) {
        add(variants, op,
            {std::string(suffix),
             many_on_gpu,
             {.kernel = matrix, .sums = sums, .rows = 16, .vectors = 2, .lanes = 32, .slices = 4, .layout = layout}});
    }
}

/// The same kernel with other sizes, each under a suffix for what the tile's own name does not show.
std::vector<std::pair<std::string, MatmulTile>> neighbours_of(const MatmulTile& tile) {
    std::vector<std::pair<std::string, MatmulTile>> found;
    const auto with = [&](int MatmulTile::* field, const char* letter, std::initializer_list<int> values) {
        for (const int value : values) {
            if (tile.*field != value)
                found.emplace_back(fmt::format("_{}{}", letter, value), tile).second.*field = value;
        }
    };
    switch (tile.kernel) {
        case stream:
            with(&MatmulTile::vectors, "v", {2, 4});
            with(&MatmulTile::prefetch_bytes, "p", {768, 3072});
            break;
        case registers:
            with(&MatmulTile::rows, "r", {3, 6, 8});
            if (tile.item_rows > 8) with(&MatmulTile::item_rows, "i", {48});
            break;
        case panel:
            with(&MatmulTile::item_tiles, "t", {1, 6});
            with(&MatmulTile::panel_depth, "d", {128, 512});
            // AVX-512 has the registers for twice the sums.
            if (tile.vector_width == 16) with(&MatmulTile::vectors, "v", {4});
            found.emplace_back("_r", tile).second.rows = 2 * tile.rows;
            found.back().second.vectors = 2;
            break;
        case split:
            with(&MatmulTile::slices, "s", {4, 8, 32});
            if (!tile.block_reads) with(&MatmulTile::lanes, "l", {32});
            break;
        case local:
            with(&MatmulTile::rows, "r", {2, 8});
            with(&MatmulTile::vectors, "v", {2, 8});
            break;
        case matrix: break;
    }
    return found;
}

void add_neighbours(std::vector<Variant>& variants, OpKind op, const Tuned& tuned) {
    for (const auto& [suffix, tile] : neighbours_of(tuned.tile))
        add(variants, op, {tuned.suffix + suffix, tuned.niche, tile});
}

}  // namespace

void add_matmul_variants(std::vector<Variant>& variants) {
    add_matrix_tiles(variants, OpKind::fully_connected, Sums::portable);
    add_matrix_tiles(variants, OpKind::fully_connected, Sums::half_products);
    for (const Tuned& tuned : integer_tiles) add(variants, OpKind::fully_connected, tuned);
    for (const Tuned& tuned : float_tiles) add(variants, OpKind::fully_connected, tuned);
    add(variants, OpKind::fully_connected, {"portable", {}, {.sums = Sums::portable}});
    add(variants, OpKind::fully_connected, {"portable", {}, {}});
    add_matrix_tiles(variants, OpKind::gemm, Sums::half_products);
    for (const Tuned& tuned : float_tiles) add(variants, OpKind::gemm, tuned);
    add(variants, OpKind::gemm, {"portable", {}, {}});
}

void add_matmul_alternatives(std::vector<Variant>& variants) {
    for (const Tuned& tuned : integer_tiles) add_neighbours(variants, OpKind::fully_connected, tuned);
    for (const Tuned& tuned : float_tiles) {
        add_neighbours(variants, OpKind::fully_connected, tuned);
        if (tuned.tile.kernel != stream) add_neighbours(variants, OpKind::gemm, tuned);
    }
}

}  // namespace keel
