#include "kernel_selector/cpu/columns.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

KernelPlan plan_norm(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    Launch launch{.kernel = "norm"};
    define_moments(launch.jit.type("INPUT_TYPE", op.inputs[0].type), op.norm());
    launch.add({input_buffer(0), view_argument(op.inputs[0]), op.norm().epsilon});
    add_teams(launch, team, op.output.block_count(1), op.output.inner_size(), device);
    add_output(launch, op);
    return {{std::move(launch)}};
}

WhyNot why_not_columns(const KernelDesc& op) {
    const TensorView& input = op.inputs[0];
    if (input.inner_stride(1) != 1 || input.inner_size(1) < least_columns || input.inner_size() < 2)
        return "its lanes are rows, and those are not interleaved";
    return std::nullopt;
}

KernelPlan plan_columns(int vector_width, const KernelDesc& op) {
    KernelDesc swapped = op;
    swapped.output = op.output.with_last_axes_swapped();
    for (TensorView& input : swapped.inputs) input = input.with_last_axes_swapped();
    Launch launch{.kernel = "norm_columns"};
    define_moments(launch.jit.type("INPUT_TYPE", op.inputs[0].type), op.norm());
    launch.add({input_buffer(0), view_argument(swapped.inputs[0]), op.norm().epsilon});
    add_columns(launch, vector_width, op.output.block_count(2), op.output.inner_size(1), op.output.inner_size());
    add_output(launch, swapped);
    return {{std::move(launch)}};
}

}  // namespace

void add_norm_variants(std::vector<Variant>& variants) {
    add_column_variants(variants, OpKind::norm, why_not_columns, plan_columns);
    add_team_variants(variants, OpKind::norm, plan_norm);
}

}  // namespace keel
