#include "audit/repair.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/stopwatch.hpp"

namespace keel::audit {
namespace {

// Each suspect that is cleared costs a pass.
constexpr std::size_t most_suspects_cleared = 32;

// A second audit with the plan goes on to the next ones.
constexpr std::size_t most_suspects_guessed = 4;

std::vector<float> floats_of(ElementType type, const void* data, std::size_t count) {
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = load_float(type, static_cast<const std::byte*>(data), i);
    return values;
}

Pass run_pass(const Subject& subject, const Plan& changes, bool heals) {
    Graph graph = subject.graph;
    apply_plan(graph, changes);
    Settings settings = subject.settings;
    settings.passes.precision.audited = true;
    settings.profiling = false;
    const auto executable =
        std::make_shared<Executable>(std::move(graph), settings, std::make_shared<ShadowBackend>(subject.backend));
    const auto workspace = std::make_shared<Workspace>(*executable->backend, settings);
    Pass pass;
    Observer observer(pass, *workspace, subject.settings, {.threshold = subject.options.threshold, .heals = heals});
    observer.expect(executable->graph);
    Request request(executable, workspace);
    const Stopwatch stopwatch;
    subject.scenario.play([&](int step, const std::vector<Tensor>& inputs) {
        pass.step = step;
        const auto& reads = observer.queue.reads.emplace();
        std::vector<Tensor> outputs = request.infer(inputs);
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Tensor& output = outputs[i];
            const ElementType type = output.get_element_type();
            if (!reads.contains(output.data()) || !is_float(type)) continue;
            const auto& [right, nan_origin] = reads.at(output.data());
            const bool is_logits = subject.scenario.gives_logits(i, output.get_shape());
            // An output that is not finite gives way to the f32 run's, so that a decoder can go on.
            if (!pass.add_output(floats_of(type, output.data(), output.get_size()),
                                 floats_of(type, right.data(), output.get_size()),
                                 is_logits ? static_cast<std::size_t>(output.get_shape().back()) : 0, nan_origin))
                std::ranges::copy(right, static_cast<std::byte*>(output.data()));
        }
        return outputs;
    });
    pass.run.milliseconds = stopwatch.milliseconds();
    return pass;
}

bool can_widen(const Pass& pass, std::size_t node) {
    return all_widened(pass.run.nodes[node].used) != Contract{} && !pass.links[node].is_host_cache;
}

/// The nodes that round on the way to one, the nearest first.
std::vector<std::size_t> suspects_for(const Pass& pass, std::size_t node) {
    std::vector<std::size_t> found = {node};
    std::vector<bool> is_found(pass.links.size());
    is_found[node] = true;
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (const std::size_t source : pass.links[found[next]].sources) {
            if (!is_found[source]) found.push_back(source);
            is_found[source] = true;
        }
    }
    std::erase_if(found, [&](std::size_t index) { return !can_widen(pass, index); });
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
        return is_cured(run_pass(subject, plan, /*heals=*/true));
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

/// It becomes the first fault unless one came earlier.
void add_fault(Pass& pass, const Fault& fault) {
    AuditRun& run = pass.run;
    run.nodes[pass.places.at(fault.node)].fault = fault;
    const auto when = [&](const Fault& each) { return std::pair(each.step, pass.places.at(each.node)); };
    if (!run.first_fault || when(fault) <= when(*run.first_fault)) run.first_fault = fault;
    if (!pass.first_non_finite) pass.first_non_finite = fault;
}

/// One value that underflows and is then divided by shows in no node's own error. The first of `guilty` is the cause.
void blame_for_symptom(Pass& pass, const std::vector<std::size_t>& guilty) {
    const NodeAudit& symptom = pass.run.nodes[*pass.symptom];
    add_fault(pass, guilty.empty() ? Fault{symptom.name, Stage::source, FaultKind::nan, pass.symptom_step, false,
                                           "its result is not finite, and widening every node before it does not help"}
                                   : fault_of_cause(pass.run.nodes[guilty[0]], symptom, pass.symptom_step));
    add_changes(pass.cures, widening(pass, guilty));
}

/// The nodes that round, by their own errors. The output head comes first, since what all its logits share can make
/// its error look small.
std::vector<std::size_t> suspects_for_logits(const Pass& pass) {
    std::vector<std::size_t> suspects;
    std::optional<std::size_t> head;
    for (std::size_t index = 0; index < pass.run.nodes.size(); ++index) {
        const Contract& used = pass.run.nodes[index].used;
        if (can_widen(pass, index)) suspects.push_back(index);
        if (used.src != Precision::f32 || used.acc != Precision::f32) head = index;
    }
    std::ranges::stable_sort(suspects, std::greater(), [&](std::size_t index) {
        return index == head ? HUGE_VAL : pass.run.nodes[index].error.value_or(0);
    });
    return suspects;
}

/// Errors that are small in each node can still change the model's answer.
void blame_for_divergence(Pass& pass, const std::vector<std::size_t>& guilty) {
    AuditRun& run = pass.run;
    NodeAudit& cause = guilty.empty() ? run.nodes.back() : run.nodes[guilty[0]];
    const std::string others = guilty.size() > 1 ? fmt::format(", with that of {} more nodes,", guilty.size() - 1) : "";
    const Fault fault = {
        .node = cause.name,
        .stage = narrowest_stage(cause.used),
        .repairable = !guilty.empty(),
        .detail = guilty.empty()
                      ? fmt::format("the logits have a KL of {:.3g}, and widening does not help", *run.kl)
                      : fmt::format("its rounding{} changes the model's answer, by a KL of {:.3g}", others, *run.kl)};
    if (!cause.fault) cause.fault = fault;
    if (!run.first_fault) run.first_fault = fault;
    add_changes(pass.cures, widening(pass, guilty));
}

}  // namespace

bool add_changes(Plan& plan, const Plan& more) {
    const Plan before = plan;
    for (const auto& [name, contract] : more) plan[name] = combine(plan[name], contract);
    return plan != before;
}

Pass find_causes(const Subject& subject, const Plan& changes, bool heals) {
    Pass pass = run_pass(subject, changes, heals);
    if (pass.symptom) {
        const std::string name = pass.run.nodes[*pass.symptom].name;
        std::vector<std::size_t> guilty = find_guilty(
            subject, changes, pass, suspects_for(pass, *pass.symptom),
            [&](const Pass& tried) { return !tried.symptom || tried.run.nodes[*tried.symptom].name != name; });
        std::ranges::sort(guilty);
        blame_for_symptom(pass, guilty);
    }
    if (const double most = subject.options.max_kl; !pass.run.first_fault && pass.run.kl > most) {
        blame_for_divergence(pass, find_guilty(subject, changes, pass, suspects_for_logits(pass),
                                               [&](const Pass& tried) { return tried.run.kl <= most; }));
    }
    if (pass.model_nan) add_fault(pass, *pass.model_nan);
    return pass;
}

Pass estimate_causes(Pass pass, double max_kl) {
    const std::vector<NodeAudit>& nodes = pass.run.nodes;
    if (pass.symptom) {
        std::vector<std::size_t> guilty = suspects_for(pass, *pass.symptom);
        std::ranges::stable_partition(guilty, [&](std::size_t index) {
            return fault_of_cause(nodes[index], nodes[*pass.symptom], 0).kind != FaultKind::error;
        });
        guilty.resize(std::min(guilty.size(), most_suspects_guessed));
        blame_for_symptom(pass, guilty);
    }
    if (pass.run.kl > max_kl) {
        // The KL grows with the sum of the squares of the nodes' errors. Half of the limit leaves a margin.
        std::vector<std::size_t> guilty = suspects_for_logits(pass);
        const auto square = [&](std::size_t index) {
            return pass.cures.contains(nodes[index].name) ? 0 : std::pow(nodes[index].error.value_or(0), 2);
        };
        double allowed = 0;
        for (const std::size_t index : guilty) allowed += square(index) * max_kl / *pass.run.kl / 2;
        while (guilty.size() > 1 && (allowed -= square(guilty.back())) >= 0) guilty.pop_back();
        blame_for_divergence(pass, guilty);
    }
    if (pass.model_nan) add_fault(pass, *pass.model_nan);
    return pass;
}

std::vector<Pass> repair(const std::vector<Subject>& subjects, Plan& changes) {
    std::vector<Pass> passes;
    // Contracts only widen, so this ends. A pass that cured nothing healed nothing, and is the proof.
    while (passes.size() < subjects.size()) {
        subjects[0].progress(fmt::format("Running again with {} nodes widened", changes.size()));
        passes.push_back(find_causes(subjects[passes.size()], changes, /*heals=*/true));
        if (add_changes(changes, passes.back().cures)) passes.clear();
    }
    return passes;
}

bool have_no_fault(const std::vector<Pass>& passes) {
    return std::ranges::none_of(passes, [](const Pass& pass) { return pass.run.first_fault.has_value(); });
}

}  // namespace keel::audit
