#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "kernel_selector/arithmetic.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// One work-item reads a whole segment, and that cannot be split to stay clear of a GPU's watchdog.
constexpr std::int64_t longest_on_gpu = 1 << 21;

WhyNot why_not_segment(const KernelDesc& op, const DeviceFacts& device) {
    if (device.kind == DeviceClass::cpu || op.segment().longest <= longest_on_gpu) return std::nullopt;
    return fmt::format("one work-item could read more than {} elements in turn", longest_on_gpu);
}

KernelPlan plan_segment(const KernelDesc& op, const DeviceFacts& device) {
    const SegmentParams& params = op.segment();
    Launch launch{.kernel = "segment"};
    launch.jit.integer("VEC", 1)
        .type("INPUT_TYPE", op.inputs[0].type)
        .type("OUTPUT_TYPE", op.output.type)
        .flag("INTEGERS", is_integer(op.inputs[0].type))
        .flag("FINDS_MAXIMUM", params.reduction == SegmentReduction::index_of_maximum)
        .symbol("STORE_ROUNDING_0", rounding_function(final_store(op)));
    add_spans(launch, op.output, device, 1);
    for (std::size_t input = 0; input < op.inputs.size(); ++input)
        launch.add({input_buffer(input), view_argument(op.inputs[input])});
    launch.add(
        {params.axis.size, params.axis.stride, output_buffer, view_argument(op.output), extent_argument(op.output)});
    // Idle work-items count too, so that the share of one is what a busy one does.
    launch.operations =
        static_cast<double>(std::max(op.output.count(), launch.group_count() * launch.items_per_group())) *
        static_cast<double>(1 + params.longest);
    return {{std::move(launch)}};
}

}  // namespace

void add_segment_variants(std::vector<Variant>& variants) {
    variants.push_back(
        {.name = "segment_portable", .op = OpKind::segment, .why_not = why_not_segment, .plan = plan_segment});
}

}  // namespace keel
