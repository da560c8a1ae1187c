#include "kernel_selector/cpu/columns.hpp"
#include "kernel_selector/variants/families.hpp"
#include "kernel_selector/variants/prologues.hpp"

namespace keel {
namespace {

bool has_interleaved_rows(const TensorView& input) {
    return input.inner_stride(1) == 1 && input.inner_size(1) >= least_columns && input.inner_size() > 1;
}

KernelPlan plan_norm(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    KernelPlan plan;
    // A team reads its row three times, and a GPU would fetch a sector for each element each time.
    const Operand input = team.members > 1 && has_interleaved_rows(op.inputs[0])
                              ? copied(plan, op, device)
                              : Operand{input_buffer(0), op.inputs[0]};
    Launch launch{.kernel = "norm"};
    define_moments(launch.jit.type("INPUT_TYPE", input.view.type), op.norm());
    launch.add({input.buffer, view_argument(input.view), op.norm().epsilon});
    add_teams(launch, team, op.output.block_count(1), op.output.inner_size(), device);
    add_output(launch, op);
    plan.launches.push_back(std::move(launch));
    return plan;
}

WhyNot why_not_norm_columns(const KernelDesc& op) {
    if (!has_interleaved_rows(op.inputs[0])) return "its lanes are rows, and those are not interleaved";
    return std::nullopt;
}

KernelPlan plan_norm_columns(int vector_width, const KernelDesc& op, const DeviceFacts& /*device*/) {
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
    add_column_variants(variants, OpKind::norm, why_not_norm_columns, plan_norm_columns);
    add_team_variants(variants, OpKind::norm, plan_norm);
}

}  // namespace keel
