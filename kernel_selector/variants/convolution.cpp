#include <fmt/core.h>

#include "kernel_selector/cpu/convolution.hpp"
#include "kernel_selector/variants/convolution_plan.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

struct Tuned {
    std::string_view suffix;
    Niche niche;
    ConvolutionTile tile;
};

constexpr Niche cpu16 = {.device = DeviceClass::cpu, .vector_width = 16};
constexpr Niche cpu = {.device = DeviceClass::cpu};
constexpr Niche gpu = {.device = DeviceClass::gpu};

using enum ConvolutionKernel;

// clang-format off
constexpr Tuned tiles[] = {
    {"panel16",  cpu16, {.kernel = panel, .vector_width = 16, .rows = 6, .vectors = 4, .item_rows = 768}},
    {"panel8",   cpu,   {.kernel = panel, .vector_width = 8, .rows = 6, .vectors = 2, .item_rows = 768}},
    {"panel8",   cpu,   {.kernel = panel, .vector_width = 8, .rows = 3, .vectors = 4, .item_rows = 768}},
    {"direct16", cpu16, {.vector_width = 16, .rows = 6, .item_rows = 96, .item_tiles = 16}},
    {"direct8",  cpu,   {.vector_width = 8, .rows = 6, .item_rows = 96, .item_tiles = 32}},
    {"local",    gpu,   {.kernel = local, .rows = 4, .vectors = 4, .side = 16}},
    {"local",    gpu,   {.kernel = local, .rows = 4, .vectors = 4, .side = 8}},
    {"portable", {},    {.rows = 4}},
};
// clang-format on

/// An image has few pixels beside a prompt's rows times columns, so the tile is small enough to give each core some.
/// Each layout gets 128 work-items.
Variant matrix_variant(const HalfLayout& layout) {
    constexpr int side = 64;
    const MatrixTile matrix_tile = layout.is_intel() ? MatrixTile{layout, side, side, 16, 2 * layout.rows}
                                                     : MatrixTile{layout, side, side, side, layout.lanes() / 2};
    const ConvolutionTile tile{.kernel = matrix, .matrix = matrix_tile};
    return {
        .name = fmt::format("convolution_{0}x{0}_{1}", side, layout.suffix),
        .op = OpKind::convolution,
        .niche = gpu,
        .path = Path::half_products,
        .why_not =
            [tile](const KernelDesc& op, const DeviceFacts& device) {
                const ElementType type = half_type_of(arithmetic_of(Path::half_products, op));
                if (auto reason = why_not_half_matrix(tile.matrix.layout, type, device)) return reason;
                return why_not_convolution(tile, op);
            },
        .plan = [tile](const KernelDesc& op, const DeviceFacts& device) { return plan_convolution(tile, op, device); },
        .parameters = matrix_tile.parameters(),
    };
}

}  // namespace

void add_convolution_variants(std::vector<Variant>& variants) {
    for (const HalfLayout& layout : half_layouts) variants.push_back(matrix_variant(layout));
    add_cpu_convolutions(variants);
    for (const Tuned& tuned : tiles) {
        const ConvolutionTile tile = tuned.tile;
        variants.push_back({
            .name = fmt::format("convolution_{}x{}_{}", tile.rows * tile.side,
                                tile.vector_width * tile.vectors * tile.side, tuned.suffix),
            .op = OpKind::convolution,
            .niche = tuned.niche,
            .why_not = [tile](const KernelDesc& op, const DeviceFacts&) { return why_not_convolution(tile, op); },
            .plan = [tile](const KernelDesc& op,
                           const DeviceFacts& device) { return plan_convolution(tile, op, device); },
        });
    }
}

}  // namespace keel
