#include "audit/host_audit.hpp"

#include <cmath>

#include "audit/repair.hpp"
#include "audit/report.hpp"
#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "base/terminal.hpp"

namespace keel::audit {
namespace {

/// A node that only moves data rounds it only where its `store` is not that of its input. So it has no step to show
/// its fault in until the plan is in force, and is widened along with the input.
void widen_moves(const Graph& graph, Plan& cures) {
    const auto is_widened = [&](ValueId input) {
        const auto cure = cures.find(graph.producer(input).name);
        return cure != cures.end() && cure->second.store == Precision::f32;
    };
    for (const Node& node : graph.nodes) {
        if (node.operation && node.operation->only_moves_data() && !node.operation->rounds_output() &&
            node.promise.contract.store != Precision::f32 && std::ranges::any_of(node.inputs, is_widened))
            cures[node.name].store = Precision::f32;
    }
}

}  // namespace

void HostAudit::observe(Workspace& workspace, const Graph& graph, const std::vector<Output>& outputs,
                        const std::function<void()>& compute) {
    const std::lock_guard lock(mutex_);
    const bool has_folder = host_.settings.audit_directory.has_value();
    const ProbeOptions options = {.threshold = AuditOptions().threshold, .heals = has_folder, .in_host = true};
    Observer& observer = observers_.try_emplace(&workspace, pass_, workspace, host_.settings, options).first->second;
    device_ = observer.queue.backend.name();
    observer.expect(graph);
    const Plan known_cures = pass_.cures;
    ++pass_.step;
    const Stopwatch stopwatch;
    compute();
    pass_.run.milliseconds += stopwatch.milliseconds();
    widen_moves(graph, pass_.cures);

    std::vector<float> got;
    std::vector<float> right;
    for (const Output& output : outputs) {
        const ShadowedBuffer& pair = shadowed(*output.buffer);
        read_floats(*observer.queue.inner, *pair.own, output.view, got);
        read_floats(*observer.queue.inner, pair.in_f32(), output.view, right);
        pass_.add_output(got, right, output.is_logits ? output.view.inner_size() : 0, pair.nan_origin);
    }
    // The KL is a mean over the whole run, and is judged at its end. A server may be killed before that.
    const Pass so_far = estimate_causes(pass_, HUGE_VAL);
    log_faults(so_far);
    if (has_folder && pass_.cures != known_cures) write_files(so_far);
}

void HostAudit::close(const Workspace& workspace) {
    const std::lock_guard lock(mutex_);
    if (observers_.erase(&workspace) == 0 || !observers_.empty()) return;
    const Pass whole = estimate_causes(pass_, AuditOptions().max_kl);
    log_faults(whole);
    if (const auto& folder = host_.settings.audit_directory) {
        fmt::print(stderr, "keel: the audit of {} graphs\n{}The page is {}.\n", pass_.step,
                   as_summary(write_files(whole)), printable((*folder / "audit.html").string()));
    }
}

/// The first fault may leave its result finite. Then the first that does not is the one that the user sees.
void HostAudit::log_faults(const Pass& pass) {
    const auto log = [&](const std::string& title, const std::optional<Fault>& fault) {
        if (!fault || !logged_.insert(title).second || !logged_.insert(describe(*fault, false)).second) return;
        const std::string cure =
            fault->repairable ? fmt::format(" A plan with {} repairs it.", describe(pass.cures.at(fault->node))) : "";
        log_(printable(fmt::format("{}, in graph {}: {}{}", title, pass.step, describe(*fault, false), cure)));
    };
    log("first fault", pass.run.first_fault);
    log("first result that is not finite", pass.first_non_finite);
}

AuditReport HostAudit::write_files(const Pass& pass) const {
    const os::Path& folder = *host_.settings.audit_directory;
    AuditReport report = {.model = "The host's model", .device = device_, .before = {pass.run}};
    if (std::ranges::none_of(pass.run.nodes, defeats_any_plan)) {
        Plan plan = host_.plan;
        add_changes(plan, report.changes = pass.cures);
        write_plan_file(report.plan_file = folder / "plan.json", plan);
    }
    os::write_file(folder / "audit.json", {as_json(report), "\n"});
    os::write_file(folder / "audit.html", {as_html(report)});
    return report;
}

}  // namespace keel::audit
