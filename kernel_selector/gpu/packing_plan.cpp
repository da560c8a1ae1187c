#include "kernel_selector/gpu/packing_plan.hpp"

#include "base/elements.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

constexpr std::int64_t group_items = 64;
constexpr std::int64_t copied_bytes = 16;  // by a work-item of copy_rows.cl
constexpr std::int64_t largest_depth = std::int64_t{1} << 30;
constexpr double operations_per_weight = 32;

Launch over_items(std::string kernel, std::int64_t items, std::int64_t tiles, const WeightLayout& layout) {
    Launch launch{.kernel = std::move(kernel),
                  .groups = {ceil_div(items, group_items), tiles, 1},
                  .group_size = {group_items, 1, 1},
                  .operations = static_cast<double>(layout.columns * layout.depth) * operations_per_weight};
    launch.jit.integer("VEC", 1).flag("FOR_GPU", true);
    return launch;
}

Launch block_launch(const PackingJob& job) {
    const WeightLayout& layout = job.layout;
    Launch launch =
        over_items("pack_blocks", layout.depth / packed_depth_step * packed_columns, layout.tiles(), layout);
    launch.jit.type("BLOCK_TYPE", layout.codes);
    launch.add({input_buffer(0), job.codes.offset, job.codes.strides[0], layout.columns,
                static_cast<std::int32_t>(layout.depth), output_buffer, job.offset, layout.tile_bytes(),
                layout.scales_offset(), layout.zeros_offset(), layout.factors_offset()});
    return launch;
}

Launch code_launch(const PackingJob& job) {
    const WeightLayout& layout = job.layout;
    const int bits = layout.code_bits();
    const std::int64_t unit_bytes = bits == 16 ? 2 : 4;
    Launch launch = over_items("pack_codes", layout.tile_bytes() / unit_bytes, layout.tiles(), layout);
    launch.jit.integer("CODE_BITS", bits);
    const TensorView& codes = job.codes;
    launch.add({input_buffer(0), codes.offset, codes.strides[0], codes.strides[1], codes.strides[2], layout.columns,
                static_cast<std::int32_t>(codes.sizes[2]), static_cast<std::int32_t>(layout.depth),
                std::int32_t{is_signed_integer(layout.codes) ? 1 << (bits - 1) : 0}, input_buffer(1), output_buffer,
                job.offset, layout.scales_offset() / unit_bytes, layout.tile_bytes() / unit_bytes});
    return launch;
}

}  // namespace

bool has_packing_kernel(const PackingJob& job) {
    const WeightLayout& layout = job.layout;
    return (is_block(layout.codes) || layout.code_bits() >= 4) && layout.depth > 0 && layout.depth <= largest_depth &&
           job.offset % copied_bytes == 0;
}

KernelPlan plan_packing(const PackingJob& job) {
    KernelPlan plan;
    if (job.in_place) {
        const auto count = static_cast<std::int64_t>(job.layout.bytes()) / copied_bytes;
        plan.launches.push_back(over_items("copy_rows", count, 1, job.layout));
        plan.launches.back().add({output_buffer, job.offset, input_buffer(0), count});
    }
    plan.launches.push_back(is_block(job.layout.codes) ? block_launch(job) : code_launch(job));
    return plan;
}

}  // namespace keel
