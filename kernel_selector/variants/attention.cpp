// The order of the variants of attention, and the portable one.
#include "kernel_selector/variants/attention_plan.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

KernelPlan plan_portable(const KernelDesc& op, const DeviceFacts& device) {
    AttentionPlanner planner(op, device, {.takes_any_length = true});
    const KeySplits whole = planner.split_keys(1, 1);
    planner.plan.launches.push_back(split_launch_of(planner, 1, planner.head_units(1), whole, device));
    return std::move(planner.plan);
}

}  // namespace

void add_attention_variants(std::vector<Variant>& variants) {
    add_cpu_attentions(variants);
    add_gpu_attentions(variants);
    variants.push_back({.name = "attention_portable",
                        .op = OpKind::attention,
                        .why_not = [](const KernelDesc& op, const DeviceFacts&) { return why_not_attention(op); },
                        .plan = plan_portable,
                        .parameters = parameters_of({})});
}

void add_attention_alternatives(std::vector<Variant>& variants) {
    add_cpu_attention_alternatives(variants);
    add_gpu_attention_alternatives(variants);
}

}  // namespace keel
