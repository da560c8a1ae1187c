#include "kernel_selector/variants/prologues.hpp"

#include "base/errors.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/selector.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

int group_of(const Arithmetic& arithmetic) {
    return is_quantised(arithmetic.types.src) ? arithmetic.activation_group : default_activation_group;
}

/// Runs an op of one launch into scratch. Its input i is input `inputs[i]` of the plan's own op.
Operand run_first(KernelPlan& plan, KernelDesc first, const std::vector<std::size_t>& inputs,
                  const DeviceFacts& device) {
    Operand result = add_scratch_operand(plan, first.output.sizes);
    first.output = result.view;
    Selection selection = select(first, device);
    if (selection.variant == nullptr) fail("no variant runs the {} before this op", to_string(first.kind()));
    Launch& launch = plan.launches.emplace_back(std::move(selection.plan.launches.at(0)));
    for (Argument& argument : launch.arguments) {
        auto* buffer = std::get_if<BufferArgument>(&argument);
        if (buffer == nullptr) continue;
        *buffer = buffer->role == BufferArgument::Role::output ? result.buffer : input_buffer(inputs[buffer->index]);
    }
    return result;
}

}  // namespace

Operand add_scratch_operand(KernelPlan& plan, const Shape& sizes) {
    const TensorView dense = TensorView::dense(ElementType::f32, sizes);
    return {plan.add_scratch(static_cast<std::size_t>(dense.count()) * sizeof(float)), dense};
}

void define_source(Jit& jit, ElementType type, const Arithmetic& arithmetic) {
    jit.type("INPUT_TYPE", type)
        .integer("ACTIVATION_GROUP", group_of(arithmetic))
        .integer("LARGEST_CODE", arithmetic.largest_code())
        .symbol("SOURCE_ROUNDING_0", rounding_function(arithmetic.types.src, arithmetic.scaled_src));
    if (arithmetic.shared_exponents) jit.flag("SHARED_EXPONENTS", true);
    if (arithmetic.refinement == Refinement::all) jit.flag("REFINES_ALL", true);
}

Operand converted(KernelPlan& plan, const Operand& source, const Arithmetic& arithmetic, const DeviceFacts& device) {
    Operand result = add_scratch_operand(plan, source.view.sizes);
    Launch& launch = plan.launches.emplace_back(Launch{.kernel = "convert_source"});
    define_source(launch.jit, source.view.type, arithmetic);
    launch.jit.integer("VEC", 1).flag("QUANTISE", is_quantised(arithmetic.types.src));
    launch.add({source.buffer, view_argument(source.view), extent_argument(source.view), result.buffer});
    launch.group_size[0] = plain_group_size(device);
    launch.groups = {ceil_div(source.view.inner_size(), group_of(arithmetic) * launch.group_size[0]),
                     source.view.block_count(1), 1};
    launch.operations = static_cast<double>(source.view.count()) * operations_per_activation;
    return result;
}

Operand copied(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device) {
    const TensorView& input = op.inputs[0];
    return run_first(
        plan,
        {.params = CopyParams{}, .inputs = {input}, .output = input, .expression = Expression::identity(input.type)},
        {0}, device);
}

Operand normalised(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device) {
    return run_first(plan, norm_prologue(op), {0, 1, 2}, device);
}

Operand rotated(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device) {
    const KernelDesc rope{.params = RopeParams{.pairing = op.pairing()},
                          .inputs = {op.inputs[0], op.inputs[cos_input], op.inputs[sin_input]},
                          .output = op.inputs[0].with_new_axis(0)};
    Operand result = run_first(plan, rope, {0, cos_input, sin_input}, device);
    result.view = result.view.without_axis(0);
    return result;
}

}  // namespace keel
