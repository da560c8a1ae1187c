#include "kernel_selector/selector.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel {
namespace {

WhyNot why_not_view(const TensorView& view) {
    if (view.rank() > kernel_rank)
        return fmt::format("a view has {} axes, and kernels take {}", view.rank(), kernel_rank);
    const bool is_cache_type = is_block(view.type) || view.type == ElementType::f8e4m3;
    const bool is_too_wide = view.type == ElementType::f64 || view.type == ElementType::u64;
    if (is_too_wide || (is_weight_only(view.type) && !is_cache_type)) {
        return fmt::format("kernels do not read or write {}", to_string(view.type));
    }
    return std::nullopt;
}

WhyNot why_not_any_kernel(const KernelDesc& op) {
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

WhyNot why_not_op(const Variant& variant, const KernelDesc& op, const DeviceFacts& device) {
    if (auto reason = why_not_any_kernel(op)) return reason;
    if (auto reason = why_not_path(variant.path, op)) return reason;
    return variant.why_not ? variant.why_not(op, device) : std::nullopt;
}

WhyNot why_not_plan(const KernelPlan& plan, const DeviceFacts& device) {
    for (const Launch& launch : plan.launches) {
        if (auto reason = why_not_launch(launch, device)) return reason;
    }
    return std::nullopt;
}

WhyNot why_slower(const Niche& niche, const KernelDesc& op, const DeviceFacts& device) {
    if (niche.device && niche.device != device.kind) {
        return niche.device == DeviceClass::gpu ? "shaped for GPUs" : "shaped for CPUs";
    }
    if (niche.vector_width != 0 && niche.vector_width != device.vector_width) {
        return fmt::format("shaped for vectors of {}, and the device's have {}", niche.vector_width,
                           device.vector_width);
    }
    if (niche.without_dedicated_local_memory && device.has_dedicated_local_memory)
        return "shaped for GPUs whose local memory is ordinary memory";
    const std::string_view sizes =
        op.sums_products() && op.kind() != OpKind::convolution ? "row counts" : "row lengths";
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
WhyNot consider(const Variant& variant, bool forced, const KernelDesc& op, const DeviceFacts& device,
                Selection& selection) {
    if (auto reason = why_not_op(variant, op, device)) return reason;
    if (auto reason = forced ? std::nullopt : why_slower(variant.niche, op, device)) return reason;
    if (selection.variant != nullptr) return "ranks below " + selection.variant->name;
    KernelPlan plan = variant.plan(op, device);
    if (auto reason = why_not_plan(plan, device)) return reason;
    for (Launch& launch : plan.launches) {
        if (device.kind != DeviceClass::cpu) launch.jit.flag("FOR_GPU", true);
    }
    // On a GPU the emulation rounds in portable code, which gives the same bits and needs no trial.
    const bool has_halves =
        variant.path == Path::half_sums || (op.promise.narrowest && device.kind == DeviceClass::cpu);
    if (op.promise.audited) {
        instrument(plan);
    } else if (device.half == Route::half_native && has_halves) {
        for (Launch& launch : plan.launches) define_route(launch.jit, device.half);
    }
    selection.variant = &variant;
    selection.plan = std::move(plan);
    return std::nullopt;
}

const Rejection* exclusion_of(const Variant& variant, const SelectionRules& rules) {
    const auto found = std::ranges::find(rules.excluded, variant.name, &Rejection::kernel);
    return found == rules.excluded.end() ? nullptr : &*found;
}

/// A tuned variant takes the place of the default only where its arithmetic is the same.
void apply_tuning(const KernelDesc& op, const DeviceFacts& device, const SelectionRules& rules, Selection& selection) {
    const Arithmetic arithmetic = selection.variant->arithmetic(op);
    const auto key = tuning_key(op, arithmetic);
    if (!key) return;
    for (const auto& [table, source] :
         {std::pair(&rules.tuning->device, "device"), {&rules.tuning->family, "family"}}) {
        const Variant* variant = find_tuned(*table, *key);
        Selection tuned{.source = source};
        if (variant == nullptr || variant->op != op.kind() || exclusion_of(*variant, rules) != nullptr ||
            variant->arithmetic(op) != arithmetic || consider(*variant, true, op, device, tuned))
            continue;
        tuned.rejected = std::move(selection.rejected);
        tuned.rejected.push_back({selection.variant->name, "it was slower when timed by keel tune"});
        std::erase_if(tuned.rejected, [&](const Rejection& rejection) { return rejection.kernel == variant->name; });
        selection = std::move(tuned);
        return;
    }
}

}  // namespace

WhyNot why_not(const Variant& variant, const KernelDesc& op, const DeviceFacts& device) {
    if (variant.op != op.kind()) return fmt::format("it is a variant of {}", to_string(variant.op));
    Selection selection;
    return consider(variant, true, with_merged_axes(op), device, selection);
}

Selection select(const KernelDesc& op, const DeviceFacts& device, const SelectionRules& rules) {
    const KernelDesc merged = with_merged_axes(op);
    Selection selection;
    const auto is_forced = [&](const Variant& variant) { return std::ranges::count(rules.forced, variant.name) != 0; };
    const auto walk = [&](const std::vector<Variant>& variants, bool forced) {
        for (const Variant& variant : variants) {
            if (variant.op != op.kind() || is_forced(variant) != forced) continue;
            const Rejection* excluded = exclusion_of(variant, rules);
            const WhyNot reason =
                excluded != nullptr ? excluded->reason : consider(variant, forced, merged, device, selection);
            if (reason) selection.rejected.push_back({variant.name, *reason});
        }
    };
    if (!rules.forced.empty()) {
        walk(registry(), true);
        walk(alternatives(), true);
    }
    const bool was_forced = selection.variant != nullptr;
    walk(registry(), false);
    if (was_forced) {
        selection.source = "forced";
    } else if (selection.variant != nullptr && rules.tuning != nullptr) {
        apply_tuning(merged, device, rules, selection);
    }
    return selection;
}

}  // namespace keel
