#include "kernel_selector/variants/common.hpp"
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

}  // namespace

void add_norm_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::norm, plan_norm);
}

}  // namespace keel
