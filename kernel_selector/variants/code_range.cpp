#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// One core, or one work-item of a work-group, reads twice this in about the time that a second launch would take.
constexpr std::int64_t elements_per_core = 1 << 15;
constexpr std::int64_t elements_per_member = 64;

Launch range_launch(const Team& team, BufferArgument input, const TensorView& elements, std::int64_t part_length,
                    BufferArgument output, const TensorView& pairs, const DeviceFacts& device) {
    const std::int64_t parts = pairs.count() / 2;
    Launch launch{.kernel = "code_range"};
    launch.jit.type("INPUT_TYPE", elements.type);
    launch.add({input, view_argument(elements), elements.inner_size(), part_length});
    add_teams(launch, team, parts, part_length, device);
    launch.add({output, view_argument(pairs)});
    return launch;
}

/// The range of the parts' ends is that of the whole.
KernelPlan plan_code_range(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const std::int64_t part_length = team.vector_width > 1 ? elements_per_core : elements_per_member * team.members;
    KernelPlan plan;
    BufferArgument input = input_buffer(0);
    TensorView elements = op.inputs[0];
    while (elements.inner_size() > 2 * part_length) {
        const TensorView ends = TensorView::dense(ElementType::f32, {2 * ceil_div(elements.inner_size(), part_length)});
        const BufferArgument scratch = plan.add_scratch(static_cast<std::size_t>(ends.count()) * sizeof(float));
        plan.launches.push_back(range_launch(team, input, elements, part_length, scratch, ends, device));
        input = scratch;
        elements = ends;
    }
    plan.launches.push_back(
        range_launch(team, input, elements, elements.inner_size(), output_buffer, op.output, device));
    return plan;
}

}  // namespace

void add_code_range_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::code_range, plan_code_range);
}

}  // namespace keel
