#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

constexpr double taps_per_point = 4;

/// One work-item goes through a whole lattice, and no split of the launch shortens that.
WhyNot why_not_sampling(const KernelDesc& op, const DeviceFacts& device) {
    constexpr std::int64_t most_points = std::int64_t{1} << 16;
    if (device.launch_budget == 0 || op.region_sampling().expected_points <= most_points) return std::nullopt;
    return "a bin may have so many points that its work-item would meet the display driver's watchdog";
}

Variant region_sampling_variant(std::string name, int vector_width, Niche niche) {
    const auto plan = [vector_width](const KernelDesc& op, const DeviceFacts& device) {
        const RegionSamplingParams& params = op.region_sampling();
        Launch launch{.kernel = "region_sampling"};
        launch.jit.integer("VEC", vector_width).type("INPUT_TYPE", op.inputs[0].type);
        add_spans(launch, op.output, device, vector_width);
        launch.add({input_buffer(0), view_argument(op.inputs[0]), input_buffer(1), view_argument(op.inputs[1]),
                    StructArgument{"Images",
                                   {params.images.size, params.images.stride, params.rows.size, params.rows.stride,
                                    params.columns.size, params.columns.stride}},
                    static_cast<std::int32_t>(params.pooling), params.least_position, params.most_x, params.most_y,
                    std::int32_t{params.pads_with_zeros}, fault_buffer});
        add_output(launch, op);
        launch.operations *= taps_per_point * static_cast<double>(params.expected_points);
        return KernelPlan{{std::move(launch)}};
    };
    return {.name = std::move(name),
            .op = OpKind::region_sampling,
            .niche = niche,
            .why_not = why_not_sampling,
            .plan = plan};
}

}  // namespace

void add_region_sampling_variants(std::vector<Variant>& variants) {
    variants.push_back(region_sampling_variant("region_sampling_vector8", 8, {.device = DeviceClass::cpu}));
    variants.push_back(region_sampling_variant("region_sampling_portable", 1, {}));
}

}  // namespace keel
