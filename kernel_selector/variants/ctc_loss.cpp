#include <algorithm>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// Three exponentials and a logarithm.
constexpr std::int64_t operations_per_state = 64;

// What one work-item may do in a launch: some 50 ms on a slow GPU.
constexpr std::int64_t most_operations = std::int64_t{1} << 22;

KernelPlan plan_ctc_loss(const KernelDesc& op, const DeviceFacts& device) {
    const Shape& sizes = op.inputs[0].sizes;
    const std::int64_t batch = sizes[0], frames = sizes[1], labels = op.inputs[1].inner_size();
    const std::int64_t states = 2 * labels + 1;
    KernelPlan plan;
    Launch launch{.kernel = "ctc_loss"};
    launch.jit.integer("VEC", 1).flag("MERGES_REPEATS", op.ctc_loss().merges_repeats);
    launch.add({StructArgument{"Sizes", {batch, frames, sizes[2], labels}}});
    for (std::size_t input = 0; input < op.inputs.size(); ++input)
        launch.add({input_buffer(input), view_argument(op.inputs[input])});
    launch.add({plan.add_scratch(static_cast<std::size_t>(batch * states) * sizeof(float)), output_buffer,
                view_argument(op.output), fault_buffer});
    launch.group_size[0] = plain_group_size(device);
    launch.groups[0] = ceil_div(batch, launch.group_size[0]);

    const std::int64_t most = device.loop_limit != 0 ? std::min(device.loop_limit, most_operations) : most_operations;
    const std::int64_t frames_per_launch = std::max<std::int64_t>(most / (states * operations_per_state), 1);
    for (std::int64_t first = 0; first == 0 || first < frames; first += frames_per_launch) {
        Launch& part = plan.launches.emplace_back(launch);
        part.add({first, first + frames_per_launch});
        part.operations = static_cast<double>(launch.groups[0] * launch.group_size[0]) *
                          static_cast<double>(std::min(frames_per_launch, frames) * states * operations_per_state);
    }
    return plan;
}

}  // namespace

void add_ctc_loss_variants(std::vector<Variant>& variants) {
    variants.push_back({.name = "ctc_loss_portable", .op = OpKind::ctc_loss, .plan = plan_ctc_loss});
}

}  // namespace keel
