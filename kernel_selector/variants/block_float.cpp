#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

constexpr double operations_per_rounding = 32;

KernelPlan plan_block_float(const KernelDesc& op, const DeviceFacts& device) {
    const BlockFloatParams& params = op.block_float();
    const std::int64_t blocks = op.output.block_count(1) * ceil_div(op.output.inner_size(), params.block);
    Launch launch{.kernel = "block_float"};
    launch.jit.integer("VEC", 1);
    launch.add({input_buffer(0), view_argument(op.inputs[0]), output_buffer, view_argument(op.output),
                extent_argument(op.output),
                StructArgument{"Format",
                               {params.block, params.fraction_bits, params.least_exponent, params.most_exponent,
                                params.largest_significand, params.flushes ? 1 : 0}},
                blocks});
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(blocks, launch.group_size[0]);
    launch.operations = static_cast<double>(launch.groups[0] * launch.group_size[0]) *
                        static_cast<double>(std::min(params.block, op.output.inner_size())) * operations_per_rounding;
    return {{std::move(launch)}};
}

}  // namespace

void add_block_float_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "block_float_portable", .op = OpKind::block_float, .plan = plan_block_float});
}

}  // namespace keel
