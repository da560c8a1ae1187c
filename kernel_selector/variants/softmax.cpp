#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

WhyNot why_not_softmax(const Team& team, const KernelDesc& op) {
    if (team.vector_width > 1 && op.output.type != ElementType::f32) {
        return "it keeps unscaled values in the output, which must be f32";
    }
    return std::nullopt;
}

KernelPlan plan_softmax(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const SoftmaxParams& params = op.softmax();
    Launch launch{.kernel = team.vector_width > 1 ? "softmax_tiled" : "softmax_team"};
    launch.jit.type("INPUT_TYPE", op.inputs[0].type).flag("ALIBI", params.max_bias > 0);
    if (params.has_mask) launch.jit.type("MASK_TYPE", op.inputs[1].type);
    if (params.has_sinks) launch.jit.type("SINK_TYPE", op.inputs.back().type);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) launch.add({input_buffer(i), view_argument(op.inputs[i])});
    launch.add({params.scale, params.max_bias});
    add_teams(launch, team, op.output.block_count(1), op.output.inner_size(), device);
    add_output(launch, op);
    return {{std::move(launch)}};
}

}  // namespace

void add_softmax_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::softmax, plan_softmax, why_not_softmax);
}

}  // namespace keel
