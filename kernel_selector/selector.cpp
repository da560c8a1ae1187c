#include "kernel_selector/selector.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"

namespace keel {
namespace {

WhyNot why_not_view(const TensorView& view) {
    if (view.rank() > kernel_rank)
        return fmt::format("a view has {} axes, and kernels take {}", view.rank(), kernel_rank);
    if (view.type == ElementType::f64 || (is_weight_only(view.type) && !is_block(view.type))) {
        return fmt::format("kernels do not read or write {}", to_string(view.type));
    }
    return std::nullopt;
}

WhyNot why_not_any_kernel(const OpDesc& op) {
    for (const TensorView& input : op.inputs) {
        if (auto reason = why_not_view(input)) return reason;
    }
    if (auto reason = why_not_view(op.output)) return reason;
    return why_not_in_kernel(op.expression);
}

WhyNot why_not_launch(const Launch& launch, const DeviceFacts& device) {
    if (launch.items_per_group() > device.largest_group) {
        return fmt::format("needs work-groups of {}, and the device allows {}", launch.items_per_group(),
                           device.largest_group);
    }
    if (launch.local_memory > device.local_memory) {
        return fmt::format("needs {} bytes of local memory, and the device has {}", launch.local_memory,
                           device.local_memory);
    }
    const auto items = static_cast<double>(launch.group_count() * launch.items_per_group());
    if (device.loop_limit != 0 && launch.operations > items * static_cast<double>(device.loop_limit)) {
        return fmt::format("a work-item could pass the {} rounds after which this runtime stops a loop",
                           device.loop_limit);
    }
    return std::nullopt;
}

WhyNot why_not_op(const Variant& variant, const OpDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_any_kernel(op)) return reason;
    if (auto reason = variant.integer_sums ? why_not_integer_sums(op) : why_not_float_sums(op)) return reason;
    return variant.why_not ? variant.why_not(op, device) : std::nullopt;
}

WhyNot why_not_plan(const KernelPlan& plan, const DeviceFacts& device) {
    for (const Launch& launch : plan.launches) {
        if (auto reason = why_not_launch(launch, device)) return reason;
    }
    return std::nullopt;
}

WhyNot why_slower(const Niche& niche, const OpDesc& op, const DeviceFacts& device) {
    if (niche.device && niche.device != device.kind) {
        return niche.device == DeviceClass::gpu ? "shaped for GPUs" : "shaped for CPUs";
    }
    if (niche.vector_width != 0 && niche.vector_width != device.vector_width) {
        return fmt::format("shaped for vectors of {}, and the device's have {}", niche.vector_width,
                           device.vector_width);
    }
    const std::string_view sizes = op.is_matmul() || op.kind == OpKind::attention ? "row counts" : "row lengths";
    const std::int64_t size = op.selection_size();
    if (size > niche.most_size) return fmt::format("shaped for {} up to {}, not {}", sizes, niche.most_size, size);
    if (size < niche.least_size) return fmt::format("shaped for {} from {}, not {}", sizes, niche.least_size, size);
    return std::nullopt;
}

void instrument(KernelPlan& plan) {
    for (Launch& launch : plan.launches) {
        launch.jit.flag("AUDIT", true);
        launch.arguments.insert(launch.arguments.begin(), BufferArgument{BufferArgument::Role::tallies});
    }
}

/// Takes the variant into `selection`, or says why not.
WhyNot consider(const Variant& variant, bool forced, const OpDesc& op, const DeviceFacts& device,
                Selection& selection) {
    if (auto reason = why_not_op(variant, op, device)) return reason;
    if (auto reason = forced ? std::nullopt : why_slower(variant.niche, op, device)) return reason;
    if (selection.variant != nullptr) return "ranks below " + selection.variant->name;
    KernelPlan plan = variant.plan(op, device);
    if (auto reason = why_not_plan(plan, device)) return reason;
    if (op.promise.audited) instrument(plan);
    selection.variant = &variant;
    selection.plan = std::move(plan);
    return std::nullopt;
}

}  // namespace

WhyNot why_not(const Variant& variant, const OpDesc& op, const DeviceFacts& device) {
    if (variant.op != op.kind) return fmt::format("it is a variant of {}", to_string(variant.op));
    Selection selection;
    return consider(variant, true, with_merged_axes(op), device, selection);
}

Selection select(const OpDesc& op, const DeviceFacts& device, const SelectionRules& rules) {
    const OpDesc merged = with_merged_axes(op);
    Selection selection;
    for (const bool forced : {true, false}) {
        for (const Variant& variant : registry()) {
            if (variant.op != op.kind || (std::ranges::count(rules.forced, variant.name) != 0) != forced) continue;
            const auto excluded = std::ranges::find(rules.excluded, variant.name, &Rejection::kernel);
            const WhyNot reason = excluded != rules.excluded.end()
                                      ? excluded->reason
                                      : consider(variant, forced, merged, device, selection);
            if (reason) selection.rejected.push_back({variant.name, *reason});
        }
    }
    return selection;
}

}  // namespace keel
