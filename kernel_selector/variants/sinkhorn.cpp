#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// An addition and a division, for the rows and again for the columns.
constexpr double operations_per_iteration = 4;

KernelPlan plan_sinkhorn(const KernelDesc& op, const DeviceFacts& device) {
    const SinkhornParams& params = op.sinkhorn();
    const std::int64_t matrices = op.output.block_count(2);
    Launch launch{.kernel = "sinkhorn"};
    launch.jit.integer("VEC", 1).integer("SIDE", op.output.inner_size()).type("INPUT_TYPE", op.inputs[0].type);
    launch.add({matrices, input_buffer(0), view_argument(op.inputs[0]), params.epsilon, params.iterations});
    add_output(launch, op);
    launch.items = Items::by_id;
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(matrices, launch.group_size[0]);
    launch.operations = static_cast<double>(op.output.count()) * params.iterations * operations_per_iteration;
    return {{std::move(launch)}};
}

}  // namespace

void add_sinkhorn_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "sinkhorn_portable", .op = OpKind::sinkhorn, .plan = plan_sinkhorn});
}

}  // namespace keel
