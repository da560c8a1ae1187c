#include <fmt/core.h>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

/// The op with its tables at their first tap, so that all views have one shape and can merge.
KernelDesc at_first_tap(KernelDesc op) {
    for (const std::size_t table : {1, 2}) op.inputs[table] = op.inputs[table].without_axis(op.output.rank());
    std::vector<TensorView*> views = {&op.output};
    for (TensorView& input : op.inputs) views.push_back(&input);
    merge_axes(views, 0);
    return op;
}

WhyNot why_not_resample(int width, const KernelDesc& op) {
    if (!is_float(op.inputs[0].type)) return fmt::format("it sums floats, not {}", to_string(op.inputs[0].type));
    const KernelDesc merged = at_first_tap(op);
    if (width > 1 && (merged.inputs[1].inner_stride() != 0 || merged.inputs[2].inner_stride() != 0))
        return "its lanes share their taps, and the innermost axis is the one resampled";
    return std::nullopt;
}

KernelPlan plan_resample(int width, const KernelDesc& op, const DeviceFacts& device) {
    const KernelDesc merged = at_first_tap(op);
    const std::int64_t taps = op.inputs[1].inner_size();
    Launch launch{.kernel = "resample"};
    launch.jit.integer("VEC", width).type("INPUT_TYPE", op.inputs[0].type);
    add_joined_spans(launch, merged.output, device, width);
    for (const std::size_t input : {0, 1, 2}) launch.add({input_buffer(input), view_argument(merged.inputs[input])});
    launch.add({StructArgument{"Axis",
                               {op.indexed_axis().size, op.indexed_axis().stride, taps, op.inputs[1].inner_stride(),
                                op.inputs[2].inner_stride()}}});
    add_output(launch, merged);
    launch.operations *= static_cast<double>(taps);
    return {{std::move(launch)}};
}

Variant resample_variant(int width, Niche niche) {
    return {
        .name = width == 1 ? "resample_portable" : fmt::format("resample_vector{}", width),
        .op = OpKind::resample,
        .niche = niche,
        .why_not = [width](const KernelDesc& op, const DeviceFacts&) { return why_not_resample(width, op); },
        .plan = [width](const KernelDesc& op, const DeviceFacts& device) { return plan_resample(width, op, device); }};
}

}  // namespace

void add_resample_variants(std::vector<Variant>& variants) {
    variants.push_back(resample_variant(16, {.device = DeviceClass::cpu, .vector_width = 16}));
    variants.push_back(resample_variant(8, {.device = DeviceClass::cpu}));
    variants.push_back(resample_variant(1, {}));
}

}  // namespace keel
