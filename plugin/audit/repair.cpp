#include "audit/repair.hpp"

#include <cmath>

#include "audit/step_probe.hpp"
#include "base/errors.hpp"

namespace keel::audit {
namespace {

// Each suspect that is cleared costs a pass.
constexpr std::size_t most_suspects_cleared = 32;

/// The nodes that round on the way to one, the nearest first.
std::vector<std::size_t> suspects_for(const Pass& pass, std::size_t node) {
    std::vector<std::size_t> found = {node};
    std::vector<bool> is_found(pass.sources.size());
    is_found[node] = true;
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (const std::size_t source : pass.sources[found[next]]) {
            if (!is_found[source]) found.push_back(source);
            is_found[source] = true;
        }
    }
    std::erase_if(found, [&](std::size_t index) { return all_widened(pass.run.nodes[index].used) == Contract{}; });
    return found;
}

Stage narrowest_stage(const Contract& used) {
    if (is_quantised(used.src)) return Stage::source;
    if (used.acc != Precision::f32) return Stage::accumulator;
    return used.src != Precision::f32 ? Stage::source : Stage::store;
}

Fault fault_of_cause(const NodeAudit& cause, const NodeAudit& symptom, int step) {
    Fault fault{
        cause.name,
        Stage::store,
        FaultKind::error,
        step,
        true,
        fmt::format("its rounding is small, but leaves node '{}' with a result that is not finite", symptom.name)};
    if (cause.used.store == Precision::f32)
        fault.stage = cause.used.acc != Precision::f32 ? Stage::accumulator : Stage::source;
    for (const Stage stage : all_stages) {
        const StageCounts& counts = cause.counts.at(static_cast<std::size_t>(stage));
        const bool underflows = counts.underflow != 0 && !(stage == Stage::source && is_quantised(cause.used.src));
        if (counts.overflow == 0 && !underflows) continue;
        fault.stage = stage;
        fault.kind = counts.overflow != 0 ? FaultKind::overflow : FaultKind::underflow;
        break;
    }
    return fault;
}

Plan widening(const Pass& pass, const std::vector<std::size_t>& nodes) {
    Plan plan;
    for (const std::size_t index : nodes) plan[pass.run.nodes[index].name] = all_widened(pass.run.nodes[index].used);
    return plan;
}

/// Widens more and more of the suspects, in their order, until a pass is cured, and then clears each that it can do
/// without. Gives none where widening them all does not help.
std::vector<std::size_t> find_guilty(const Subject& subject, const Plan& changes, const Pass& pass,
                                     const std::vector<std::size_t>& suspects,
                                     const std::function<bool(const Pass&)>& is_cured) {
    const auto cures = [&](const std::vector<std::size_t>& nodes) {
        Plan plan = changes;
        add_changes(plan, widening(pass, nodes));
        return is_cured(run_pass(subject, plan, AfterFault::heal));
    };
    std::vector<std::size_t> guilty;
    do {
        if (guilty.size() == suspects.size()) return {};
        for (std::size_t more = guilty.size() + 1; more > 0 && guilty.size() < suspects.size(); --more)
            guilty.push_back(suspects[guilty.size()]);
    } while (!cures(guilty));
    for (std::size_t i = guilty.size() <= most_suspects_cleared ? guilty.size() : 0; i-- > 0 && guilty.size() > 1;) {
        std::vector<std::size_t> fewer = guilty;
        std::erase(fewer, guilty[i]);
        if (cures(fewer)) guilty = fewer;
    }
    return guilty;
}

/// One value that underflows and is then divided by shows in no node's own error.
void trace_non_finite(const Subject& subject, const Plan& changes, Pass& pass) {
    const NodeAudit& symptom = pass.run.nodes[*pass.symptom];
    const std::vector<std::size_t> guilty = find_guilty(
        subject, changes, pass, suspects_for(pass, *pass.symptom),
        [&](const Pass& tried) { return !tried.symptom || tried.run.nodes[*tried.symptom].name != symptom.name; });
    if (guilty.empty()) {
        pass.run.first_fault = {
            symptom.name,   Stage::source,
            FaultKind::nan, pass.symptom_step,
            false,          "its result is not finite, and widening every node before it does not help"};
        return;
    }
    NodeAudit& cause = pass.run.nodes[std::ranges::min(guilty)];
    pass.run.first_fault = cause.fault = fault_of_cause(cause, symptom, pass.symptom_step);
    add_changes(pass.cures, widening(pass, guilty));
}

/// The nodes that round, by their own errors. The output head comes first, since what all its logits share can make
/// its error look small.
std::vector<std::size_t> suspects_for_logits(const AuditRun& run) {
    std::vector<std::size_t> suspects;
    std::optional<std::size_t> head;
    for (std::size_t index = 0; index < run.nodes.size(); ++index) {
        const Contract& used = run.nodes[index].used;
        if (all_widened(used) != Contract{}) suspects.push_back(index);
        if (used.src != Precision::f32 || used.acc != Precision::f32) head = index;
    }
    std::ranges::stable_sort(suspects, std::greater(), [&](std::size_t index) {
        return index == head ? HUGE_VAL : run.nodes[index].error.value_or(0);
    });
    return suspects;
}

/// Errors that are small in each node can still change the model's answer.
void trace_divergence(const Subject& subject, const Plan& changes, Pass& pass) {
    AuditRun& run = pass.run;
    const std::vector<std::size_t> guilty =
        find_guilty(subject, changes, pass, suspects_for_logits(run),
                    [&](const Pass& tried) { return tried.run.kl <= subject.max_kl; });
    NodeAudit& cause = guilty.empty() ? run.nodes.back() : run.nodes[guilty[0]];
    const std::string others = guilty.size() > 1 ? fmt::format(", with that of {} more nodes,", guilty.size() - 1) : "";
    run.first_fault = cause.fault = {
        .node = cause.name,
        .stage = narrowest_stage(cause.used),
        .repairable = !guilty.empty(),
        .detail = guilty.empty()
                      ? fmt::format("the logits have a KL of {:.3g}, and widening does not help", *run.kl)
                      : fmt::format("its rounding{} changes the model's answer, by a KL of {:.3g}", others, *run.kl)};
    add_changes(pass.cures, widening(pass, guilty));
}

std::size_t place_of(const AuditRun& run, const std::string& node) {
    return static_cast<std::size_t>(std::ranges::find(run.nodes, node, &NodeAudit::name) - run.nodes.begin());
}

}  // namespace

bool add_changes(Plan& plan, const Plan& more) {
    const Plan before = plan;
    for (const auto& [name, contract] : more) plan[name] = combine(plan[name], contract);
    return plan != before;
}

Pass find_causes(const Subject& subject, const Plan& changes, AfterFault after_fault) {
    Pass pass = run_pass(subject, changes, after_fault);
    if (pass.symptom) trace_non_finite(subject, changes, pass);
    if (!pass.run.first_fault && pass.run.kl > subject.max_kl) trace_divergence(subject, changes, pass);
    if (!pass.model_nan) return pass;
    AuditRun& run = pass.run;
    run.nodes[place_of(run, pass.model_nan->node)].fault = pass.model_nan;
    const auto when = [&](const Fault& fault) { return std::pair(fault.step, place_of(run, fault.node)); };
    if (!run.first_fault || when(*pass.model_nan) <= when(*run.first_fault)) run.first_fault = pass.model_nan;
    return pass;
}

std::vector<Pass> repair(const std::vector<Subject>& subjects, Plan& changes,
                         const std::function<void(const std::string&)>& progress) {
    std::vector<Pass> passes;
    // Contracts only widen, so this ends. A pass that cured nothing healed nothing, and is the proof.
    while (passes.size() < subjects.size()) {
        progress(fmt::format("Running again with {} nodes widened", changes.size()));
        passes.push_back(find_causes(subjects[passes.size()], changes, AfterFault::heal));
        if (add_changes(changes, passes.back().cures)) passes.clear();
    }
    return passes;
}

}  // namespace keel::audit
