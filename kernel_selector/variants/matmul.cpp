// The order of the variants of fc_bf_tiled and of the batched GEMM, which share their templates.
#include <algorithm>

#include "kernel_selector/variants/families.hpp"
#include "kernel_selector/variants/matmul_families.hpp"
#include "kernel_selector/variants/register_tile.hpp"

namespace keel {
namespace {

constexpr std::array matmul_ops = {OpKind::fully_connected, OpKind::gemm};

void add_register_tiles(std::vector<Variant>& variants, OpKind op, std::string_view suffix, const Niche& niche,
                        int rows, int vectors) {
    const RegisterTile integers{.path = Path::integers, .dot = &DeviceFacts::dot, .rows = rows, .vectors = vectors};
    if (op == OpKind::fully_connected) variants.push_back(register_tile_variant(op, suffix, niche, integers));
    variants.push_back(register_tile_variant(op, suffix, niche, {.rows = rows, .vectors = vectors}));
}

void add_variants(std::vector<Variant>& variants, OpKind op) {
    const auto first = static_cast<std::ptrdiff_t>(variants.size());
    add_cpu_matmuls(variants, op);
    add_gpu_matvecs(variants, op);
    add_gpu_matrix_matmuls(variants, op);
    add_gpu_matmul_tiles(variants, op);
    add_register_tiles(variants, op, "direct", {.device = DeviceClass::gpu, .least_size = 9}, 4, 2);
    // Where integer sums are allowed, any of them beats decoding the weights to floats.
    std::stable_partition(variants.begin() + first, variants.end(),
                          [](const Variant& variant) { return variant.path == Path::integers; });
    add_register_tiles(variants, op, "portable", {}, 1, 1);
}

}  // namespace

void add_fully_connected_variants(std::vector<Variant>& variants) {
    add_variants(variants, OpKind::fully_connected);
}

void add_gemm_variants(std::vector<Variant>& variants) {
    add_variants(variants, OpKind::gemm);
}

void add_matmul_alternatives(std::vector<Variant>& variants) {
    for (const OpKind op : matmul_ops) {
        add_cpu_matmul_alternatives(variants, op);
        add_gpu_matvec_alternatives(variants, op);
        add_gpu_matrix_matmul_alternatives(variants, op);
        add_gpu_matmul_tile_alternatives(variants, op);
        for (const int rows : {3, 6, 8}) {
            add_register_tiles(variants, op, "direct_r" + std::to_string(rows),
                               {.device = DeviceClass::gpu, .least_size = 9}, rows, 2);
        }
    }
}

}  // namespace keel
