// A scatter is a copy of the data, and then launches that make the updates in the output.
#include <fmt/core.h>

#include <cstdlib>
#include <limits>

#include "base/elements.hpp"
#include "kernel_selector/selector.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// Where a row's neighbours lie beside it in memory, a core takes this many together to use whole cache lines.
constexpr std::int64_t rows_per_cpu_item = 256;

// Each waits for memory, about a microsecond on a GPU, and one row cannot be split to stay clear of the watchdog.
constexpr std::int64_t most_ordered_updates = 1 << 19;

// An update's read, write and wait, in the unit of Launch::operations.
constexpr double operations_per_update = 8;

KernelPlan plan_copy(const KernelDesc& op, const DeviceFacts& device) {
    const KernelDesc copy{.params = CopyParams{},
                          .inputs = {op.inputs[0]},
                          .output = op.output,
                          .expression = Expression::identity(op.inputs[0].type)};
    const Selection selection = select(copy, device);
    return selection.variant != nullptr ? selection.plan : find_variant("copy_portable")->plan(copy, device);
}

Launch start_launch(const std::string& kernel, const KernelDesc& op) {
    Launch launch{.kernel = kernel};
    launch.jit.integer("VEC", 1)
        .type("INDEX_TYPE", op.inputs[1].type)
        .type("UPDATE_TYPE", op.inputs[2].type)
        .type("OUTPUT_TYPE", op.output.type);
    return launch;
}

WhyNot why_not_ordered(const KernelDesc& op, const DeviceFacts& device) {
    if (device.kind == DeviceClass::cpu || op.inputs[1].inner_size() <= most_ordered_updates) return std::nullopt;
    return fmt::format("one work-item would make more than {} updates in turn", most_ordered_updates);
}

KernelPlan plan_ordered(const KernelDesc& op, const DeviceFacts& device) {
    TensorView indices = op.inputs[1];
    TensorView updates = op.inputs[2];
    TensorView output = op.output;
    merge_axes({&output, &indices, &updates}, 1);
    const bool side_by_side = std::abs(output.inner_stride(1)) < std::abs(output.inner_stride());
    const std::int64_t span = device.kind == DeviceClass::cpu && side_by_side ? rows_per_cpu_item : 1;
    const std::int64_t pieces = output.block_count(2) * ceil_div(output.inner_size(1), span);

    Launch launch = start_launch("scatter_ordered", op);
    const std::optional<ScalarOp>& join = op.scatter().join;
    launch.jit.symbol(
        "JOIN", join ? fmt::format("{}_{}", is_integer(output.type) ? "integer" : "op", to_string(*join)) : "replace");
    launch.add({span, pieces, input_buffer(1), view_argument(indices), input_buffer(2), view_argument(updates),
                updates.inner_size(), fault_buffer, output_buffer, view_argument(output), extent_argument(output)});
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(pieces, launch.group_size[0]);
    // Idle work-items count too, so that the share of one is what a busy one does.
    const std::int64_t rows = launch.groups[0] * launch.group_size[0] * std::min(span, output.inner_size(1));
    launch.operations = static_cast<double>(rows * updates.inner_size()) * operations_per_update;

    KernelPlan plan = plan_copy(op, device);
    plan.launches.push_back(std::move(launch));
    return plan;
}

WhyNot why_not_claimed(const KernelDesc& op, const DeviceFacts& /*device*/) {
    if (op.scatter().join) return "updates that join must be made in order";
    if (op.inputs[1].inner_size() > std::numeric_limits<std::int32_t>::max()) return "its claims have 32 bits";
    return std::nullopt;
}

/// Rows that share their indices share their claims.
TensorView claims_for(const KernelDesc& op) {
    Shape sizes = op.output.sizes;
    for (std::size_t axis = 0; axis + 1 < sizes.size(); ++axis) {
        if (op.inputs[1].strides[axis] == 0) sizes[axis] = 1;
    }
    return TensorView::dense(ElementType::i32, sizes);
}

KernelPlan plan_claimed(const KernelDesc& op, const DeviceFacts& device) {
    KernelPlan plan = plan_copy(op, device);
    const Shape& shape = op.inputs[2].sizes;
    const std::size_t axis = shape.size() - 1;
    const TensorView all_claims = claims_for(op);
    const BufferArgument claim_buffer = plan.add_scratch(bytes_for(all_claims.type, all_claims.count()));

    enum Phase : std::int32_t { clear, claim, write };
    for (const Phase phase : {clear, claim, write}) {
        TensorView indices = op.inputs[1];
        TensorView updates = op.inputs[2];
        TensorView turns = TensorView::dense(ElementType::i32, {shape[axis]}).broadcast_to(shape);
        TensorView claims = all_claims.sliced(axis, 0, 1).broadcast_to(shape);
        TensorView output = op.output.sliced(axis, 0, 1).broadcast_to(shape);
        for (TensorView* view : {&indices, &updates, &turns, &claims, &output}) {
            for (std::size_t outer = 0; phase != write && outer < axis; ++outer) {
                view->sizes[outer] = all_claims.sizes[outer];
            }
            // Neighbouring work-items then take neighbours in memory.
            if (axis > 0 && op.output.inner_stride(1) == 1) *view = view->with_last_axes_swapped();
        }
        Launch launch = start_launch("scatter_claimed", op);
        add_spans(launch, updates, device, 1);
        launch.add({input_buffer(1), view_argument(indices), input_buffer(2), view_argument(updates),
                    view_argument(turns), claim_buffer, view_argument(claims), op.output.inner_size(),
                    op.output.inner_stride(), fault_buffer, output_buffer, view_argument(output),
                    extent_argument(updates), std::int32_t{phase}});
        plan.launches.push_back(std::move(launch));
    }
    return plan;
}

}  // namespace

void add_scatter_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "scatter_claimed_portable",
                        .op = OpKind::scatter,
                        .niche = {.device = DeviceClass::gpu},
                        .why_not = why_not_claimed,
                        .plan = plan_claimed});
    variants.push_back(
        {.name = "scatter_ordered_portable", .op = OpKind::scatter, .why_not = why_not_ordered, .plan = plan_ordered});
}

}  // namespace keel
