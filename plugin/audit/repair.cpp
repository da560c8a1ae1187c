#include "audit/repair.hpp"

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

/// One value that underflows and is then divided by shows in no node's own error. So the nodes before the symptom are
/// widened, the nearest first, until it is gone, and then each that it can do without is cleared.
void trace_back(const Subject& subject, const Plan& changes, Pass& pass) {
    const NodeAudit& symptom = pass.run.nodes[*pass.symptom];
    const auto plan_for = [&](const std::vector<std::size_t>& nodes) {
        Plan plan;
        for (const std::size_t index : nodes)
            plan[pass.run.nodes[index].name] = all_widened(pass.run.nodes[index].used);
        return plan;
    };
    const auto removes_it = [&](const std::vector<std::size_t>& nodes) {
        Plan plan = changes;
        add_changes(plan, plan_for(nodes));
        const Pass tried = run_pass(subject, plan, AfterFault::heal);
        return !tried.symptom || tried.run.nodes[*tried.symptom].name != symptom.name;
    };
    const std::vector<std::size_t> suspects = suspects_for(pass, *pass.symptom);
    std::vector<std::size_t> guilty;
    bool is_removed = false;
    while (!is_removed && guilty.size() < suspects.size()) {
        for (std::size_t more = guilty.size() + 1; more > 0 && guilty.size() < suspects.size(); --more)
            guilty.push_back(suspects[guilty.size()]);
        is_removed = removes_it(guilty);
    }
    if (!is_removed) {
        pass.run.first_fault = {
            symptom.name,   Stage::source,
            FaultKind::nan, pass.symptom_step,
            false,          "its result is not finite, and widening every node before it does not help"};
        return;
    }
    for (std::size_t i = guilty.size() <= most_suspects_cleared ? guilty.size() : 0; i-- > 0 && guilty.size() > 1;) {
        std::vector<std::size_t> fewer = guilty;
        std::erase(fewer, guilty[i]);
        if (removes_it(fewer)) guilty = fewer;
    }
    NodeAudit& cause = pass.run.nodes[std::ranges::min(guilty)];
    pass.run.first_fault = cause.fault = fault_of_cause(cause, symptom, pass.symptom_step);
    add_changes(pass.cures, plan_for(guilty));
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
    if (pass.symptom) trace_back(subject, changes, pass);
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
