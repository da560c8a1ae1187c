#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// Up to this many channels, neighbouring work-items of a GPU write neighbouring pixels.
constexpr std::int64_t channels_per_item = 64;

KernelPlan plan_grid_sample(const KernelDesc& op, const DeviceFacts& device) {
    const GridSampleParams& params = op.grid_sample();
    const TensorView& data = op.inputs[0];
    const auto taps = static_cast<int>(params.interpolation);
    KernelDesc by_pixel = op;
    by_pixel.output = op.output.with_axis_last(1);

    Launch launch{.kernel = "grid_sample"};
    launch.jit.integer("VEC", 1)
        .integer("TAPS", taps)
        .type("INPUT_TYPE", data.type)
        .type("GRID_TYPE", op.inputs[1].type);
    add_spans(launch, by_pixel.output, device, channels_per_item);
    launch.add({input_buffer(0), view_argument(data), input_buffer(1), view_argument(op.inputs[1]), data.sizes[2],
                data.sizes[3], static_cast<std::int32_t>(params.padding), std::int32_t{params.align_corners}});
    add_output(launch, by_pixel);
    launch.operations *= taps * taps;
    return {{std::move(launch)}};
}

}  // namespace

void add_grid_sample_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "grid_sample_portable", .op = OpKind::grid_sample, .plan = plan_grid_sample});
}

}  // namespace keel
