#include "check/check.hpp"

#include <algorithm>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/onednn/loader.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "check/harness.hpp"
#include "ops/case.hpp"

namespace keel::check {

std::vector<OpKind> ops_to_check(const CheckFilter& filter) {
    std::vector<OpKind> ops = all_op_kinds();
    if (!filter.op.empty()) {
        const auto op = parse_op_kind(lower_case(filter.op));
        std::vector<std::string> names;
        for (const OpKind known : ops) names.emplace_back(to_string(known));
        if (!op) refuse("there is no op '{}': use one of {}", filter.op, join(names, ", "));
        ops = {*op};
    }
    if (filter.shape.empty()) return ops;
    std::erase_if(ops, [&](OpKind op) { return filter.shape.size() != (sums_products(op) ? 3U : 2U); });
    if (ops.empty() || element_count(filter.shape) == 0) {
        refuse(
            "shape {} does not fit: give M,N,K for a matmul or a convolution, QUERIES,KEYS,HEAD for attention, and "
            "ROWS,LENGTH for another op, all above 0",
            shape_text(filter.shape));
    }
    return ops;
}

std::vector<std::string> variants_of(const std::string& device, const std::optional<DeviceFacts>& facts, OpKind op) {
    if (device == "cpu") return {std::string(cpu::fallback_kernel)};
    std::vector<std::string> names;
    for (const Variant& variant : registry()) {
        if (facts && variant.op == op) names.push_back(variant.name);
    }
    for (const onednn::Way& way : onednn::ways) {
        if (!facts && way.serves(op) && way.breach.empty()) names.emplace_back(way.name);
    }
    return names;
}

std::unique_ptr<Task> prepare_variant(Backend& backend, const std::optional<DeviceFacts>& facts,
                                      const std::string& variant, const KernelDesc& op, std::string& why_not_taken) {
    // Asking first saves building the variant that would run in its place.
    if (const auto reason = facts ? why_not(*find_variant(variant), op, *facts) : std::nullopt) {
        why_not_taken = *reason;
        return nullptr;
    }
    std::unique_ptr<Task> task = backend.prepare(op, {variant});
    if (task->choice.kernel == variant) return task;
    why_not_taken = task->choice.rejected.at(0).reason;
    return nullptr;
}

DeviceFacts facts_to_check(const DeviceReport& device, const std::vector<Route>& working_routes) {
    return derive_facts(device, [&](Route route) { return std::ranges::count(working_routes, route) != 0; }, true);
}

std::vector<Subject> subjects_of(const std::string& device, const std::optional<DeviceFacts>& facts,
                                 const CheckFilter& filter) {
    std::vector<Subject> subjects;
    for (const OpKind op : ops_to_check(filter)) {
        for (const std::string& variant : variants_of(device, facts, op)) {
            if (variant.find(lower_case(filter.variant)) == std::string::npos) continue;
            // A GPU never gets these unless they are forced, and may lack the private memory for them.
            const bool is_out_of_place = facts && facts->kind == DeviceClass::gpu && filter.variant.empty() &&
                                         find_variant(variant)->niche.device == DeviceClass::cpu;
            subjects.push_back({op, variant, is_out_of_place ? "shaped for CPUs" : ""});
        }
    }
    if (subjects.empty()) refuse("{} has no variant that matches '{}' for that op and shape", device, filter.variant);
    return subjects;
}

CheckResult check_variant(Backend& backend, const std::optional<DeviceFacts>& facts, const Subject& subject,
                          const std::vector<Case>& cases) {
    CheckResult result = subject.blank_result();
    if (!result.why_skipped.empty()) return result;
    const std::string& variant = subject.variant;
    std::string why_not_taken;
    for (const Case& tested : cases) {
        // Against itself, the fallback could not fail.
        if (variant == cpu::fallback_kernel && tested.expected.empty()) {
            why_not_taken = "it is the reference for this op";
            continue;
        }
        try {
            std::string reason;
            const std::unique_ptr<Task> task = prepare_variant(backend, facts, variant, tested.op, reason);
            // What a variant needs of the device says more than why one case does not suit it.
            if (!why_not_taken.starts_with("needs ")) why_not_taken = reason;
            if (!task) continue;
            if (const auto wrong = compare(tested, run_once(tested, backend, *task),
                                           right_answer(tested, task->choice.arithmetic), task->choice.arithmetic))
                fail("{}", *wrong);
            ++result.passed;
        } catch (const Error& error) {
            result.failures.push_back(tested.name + ": " + error.what());
        }
    }
    if (result.passed == 0 && result.failures.empty()) result.why_skipped = why_not_taken;
    return result;
}

std::vector<CheckResult> check_in_this_process(Backend& backend, const std::optional<DeviceFacts>& facts,
                                               const std::vector<Subject>& subjects, const Shape& shape,
                                               const Progress& progress) {
    std::vector<CheckResult> results;
    std::vector<Case> cases;
    for (const Subject& subject : subjects) {
        if (progress) progress(results.size(), subjects.size(), subject.variant);
        if (cases.empty() || cases.front().op.kind() != subject.op) cases = cases_for(subject.op, shape);
        results.push_back(check_variant(backend, facts, subject, cases));
    }
    return results;
}

}  // namespace keel::check
