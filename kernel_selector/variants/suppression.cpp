// A team takes one row of boxes. The work is quadratic, so a long row takes several launches.
#include <algorithm>

#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// KEPT_PLANES and STATE_FLOATS of common/suppression.cl.
constexpr std::int64_t kept_planes = 7;
constexpr std::int64_t state_floats = 2;

// Of one launch. Each is well under a tenth of a second.
constexpr std::int64_t pairs_per_member = std::int64_t{1} << 18;
constexpr std::int64_t pairs_per_core = std::int64_t{1} << 26;
constexpr std::int64_t cost_of_rotation = 8;

KernelPlan plan_suppression(Team team, const KernelDesc& op, const DeviceFacts& device) {
    const SuppressionParams& params = op.suppression();
    const bool is_soft = params.method == SuppressionMethod::soft;
    const TensorView& boxes = op.inputs[0];
    const bool is_rotated = boxes.inner_size() == 5;
    if (is_soft) team.vector_width = 1;
    const std::int64_t rows = op.output.block_count(1);
    const std::int64_t length = op.output.inner_size();
    const std::int64_t most = std::clamp<std::int64_t>(params.most_kept, 0, length);
    const std::int64_t capacity = round_up(std::max<std::int64_t>(most, 1), team.vector_width);

    KernelPlan plan;
    const std::int64_t floats = is_soft ? length : state_floats + kept_planes * capacity;
    Launch launch{.kernel = is_soft ? "soft_suppression" : "suppression"};
    launch.jit.flag("ROTATED", is_rotated);
    launch.add({input_buffer(0), view_argument(boxes.without_axis(boxes.rank() - 2)), boxes.inner_stride(1),
                input_buffer(1), view_argument(op.inputs[1]), output_buffer, view_argument(op.output),
                extent_argument(op.output), plan.add_scratch(static_cast<std::size_t>(rows * floats) * sizeof(float)),
                params.margin, std::int32_t{params.needs_contact}, params.spread});
    if (is_soft) {
        launch.add({params.least_score});
    } else {
        launch.add({static_cast<std::int32_t>(params.method), params.threshold, std::int32_t{params.is_inclusive},
                    params.eta, static_cast<std::int32_t>(most), capacity});
    }
    // A turn is one box that is kept where the method is soft, and otherwise one candidate.
    const std::int64_t turns = is_soft ? most : length;
    const std::int64_t pairs_per_turn = (is_soft ? length : capacity) * (is_rotated ? cost_of_rotation : 1);
    const bool is_core = team.members == 1 && device.kind == DeviceClass::cpu;
    const std::int64_t pairs = is_core ? pairs_per_core : team.members * pairs_per_member;
    const std::int64_t turns_at_once = round_up(ceil_div(pairs, pairs_per_turn), is_soft ? 1 : team.members);
    add_teams(launch, team, rows, std::min(turns, turns_at_once) * pairs_per_turn, device);
    for (std::int64_t first = 0; first == 0 || first < turns; first += turns_at_once) {
        plan.launches.emplace_back(launch).add(
            {static_cast<std::int32_t>(first), static_cast<std::int32_t>(std::min(first + turns_at_once, turns))});
    }
    return plan;
}

Variant suppression_variant(std::string name, Team team, Niche niche) {
    return {
        .name = std::move(name),
        .op = OpKind::suppression,
        .niche = niche,
        .why_not = [](const KernelDesc& op, const DeviceFacts&) -> WhyNot {
            if (op.output.inner_size() <= std::int64_t{1} << 30) return std::nullopt;
            return "it counts boxes in 32 bits";
        },
        .plan = [team](const KernelDesc& op, const DeviceFacts& device) { return plan_suppression(team, op, device); }};
}

}  // namespace

void add_suppression_variants(std::vector<Variant>& variants) {
    variants.push_back(suppression_variant("suppression_vector8", {.vector_width = 8}, {.device = DeviceClass::cpu}));
    variants.push_back(
        suppression_variant("suppression_team256", {.members = 256}, {.device = DeviceClass::gpu, .least_size = 1025}));
    variants.push_back(suppression_variant("suppression_team64", {.members = 64}, {.device = DeviceClass::gpu}));
    variants.push_back(suppression_variant("suppression_portable", {}, {}));
}

}  // namespace keel
