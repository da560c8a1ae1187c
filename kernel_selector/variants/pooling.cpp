#include <fmt/core.h>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/families.hpp"
#include "kernel_selector/variants/pixels.hpp"

namespace keel {
namespace {

WhyNot why_not_pooling(int width, const KernelDesc& op) {
    const ElementType type = op.inputs[0].type;
    if (!is_float(type) && type != ElementType::u8 && type != ElementType::i8)
        return fmt::format("it pools floats and 8-bit integers, not {}", to_string(type));
    if (width > 1 && op.pooling().pooling == Pooling::index_of_maximum) return "its vectors hold floats, not indices";
    return std::nullopt;
}

StructArgument window_argument(const KernelDesc& op) {
    const bool counts_pads = op.pooling().pooling == Pooling::mean_with_pads;
    StructArgument window = {"Window"};
    for (std::size_t i = 0; i < image_axes; ++i) {
        const WindowAxis& axis = op.window().axes[i];
        const std::int64_t size = op.inputs[0].sizes[i + 1];
        window.add({size, axis.taps, axis.stride, axis.dilation, axis.pad_begin, counts_pads ? 1 : 0});
    }
    return window;
}

KernelPlan plan_pooling(int width, const KernelDesc& op, const DeviceFacts& device) {
    const Pooling pooling = op.pooling().pooling;
    const Shape index_strides(op.pooling().index_strides.begin(), op.pooling().index_strides.end());
    Launch launch{.kernel = "pooling"};
    launch.jit.type("INPUT_TYPE", op.inputs[0].type)
        .type("OUTPUT_TYPE", op.output.type)
        .flag("MEAN", pooling == Pooling::mean || pooling == Pooling::mean_with_pads)
        .flag("INDEX", pooling == Pooling::index_of_maximum)
        .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
    if (op.output.type == ElementType::u8) launch.jit.symbol("CODE", "uchar").integer("LOWEST_CODE", 0);
    if (op.output.type == ElementType::i8) launch.jit.symbol("CODE", "char").integer("LOWEST_CODE", INT8_MIN);
    // Sixteen codes fit any register.
    if (launch.jit.defines("CODE") && width > 1) width = 16;
    add_pixel_spans(launch, op.output, device, width);
    launch.add({input_buffer(0), view_argument(op.inputs[0]), window_argument(op),
                view_argument({.sizes = index_strides, .strides = index_strides}), output_buffer,
                view_argument(op.output), extent_argument(op.output)});
    launch.operations *= static_cast<double>(op.window().taps());
    return {{std::move(launch)}};
}

Variant pooling_variant(int width, Niche niche) {
    return {
        .name = width == 1 ? "pooling_portable" : fmt::format("pooling_vector{}", width),
        .op = OpKind::pooling,
        .niche = niche,
        .why_not = [width](const KernelDesc& op, const DeviceFacts&) { return why_not_pooling(width, op); },
        .plan = [width](const KernelDesc& op, const DeviceFacts& device) { return plan_pooling(width, op, device); }};
}

}  // namespace

void add_pooling_variants(std::vector<Variant>& variants) {
    variants.push_back(pooling_variant(16, {.device = DeviceClass::cpu, .least_size = 16, .vector_width = 16}));
    variants.push_back(pooling_variant(8, {.device = DeviceClass::cpu, .least_size = 3}));
    variants.push_back(pooling_variant(1, {}));
}

}  // namespace keel
