#include "audit/report.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/json.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "kernel_selector/tallies.hpp"
#include "runtime/plan_file.hpp"
#include "runtime/settings.hpp"

namespace keel {

std::string_view to_string(FaultKind kind) {
    constexpr std::array<std::string_view, 4> names = {"overflow", "underflow", "nan", "error"};
    return names.at(static_cast<std::size_t>(kind));
}

}  // namespace keel

namespace keel::audit {
namespace {

constexpr std::size_t most_changes_listed = 6;

Json or_null(const std::optional<double>& value) {
    return value ? Json(*value) : Json();
}

Json to_json(const std::optional<Fault>& fault) {
    if (!fault) return {};
    return {{"node", fault->node}, {"stage", to_string(fault->stage)}, {"kind", to_string(fault->kind)},
            {"step", fault->step}, {"repairable", fault->repairable},  {"detail", fault->detail}};
}

Json to_json(const std::vector<NodeAudit>& nodes) {
    Json list = Json::array();
    for (const NodeAudit& node : nodes) {
        Json counts;
        for (const Stage stage : all_stages) {
            const StageCounts& each = node.counts.at(static_cast<std::size_t>(stage));
            counts[std::string(to_string(stage))] = {
                {"overflow", each.overflow}, {"underflow", each.underflow}, {"nan", each.nan}};
        }
        list.push_back({{"name", node.name},
                        {"type", node.type},
                        {"used", fields_of(node.used)},
                        {"min", or_null(node.least)},
                        {"max", or_null(node.most)},
                        {"headroom", or_null(node.headroom)},
                        {"error", or_null(node.error)},
                        {"error_so_far", or_null(node.error_so_far)},
                        {"non_finite", node.non_finite},
                        {"counts", counts},
                        {"fault", to_json(node.fault)}});
    }
    return list;
}

Json to_json(const std::vector<AuditRun>& runs) {
    Json list = Json::array();
    for (const AuditRun& run : runs) {
        list.push_back({{"settings", run.settings},
                        {"first_fault", to_json(run.first_fault)},
                        {"output_error", run.output_error},
                        {"kl", or_null(run.kl)},
                        {"same_top", or_null(run.same_top)},
                        {"ms", run.milliseconds}});
    }
    return list;
}

Json or_null(const std::filesystem::path& path) {
    return path.empty() ? Json() : Json(path.string());
}

std::string closest_to_limit(const AuditRun& run) {
    const auto node =
        std::ranges::min_element(run.nodes, {}, [](const NodeAudit& each) { return each.headroom.value_or(HUGE_VAL); });
    if (node == run.nodes.end() || node->used.store != Precision::f16 || !node->headroom) return {};
    return fmt::format("The least headroom is {:.3g}x, at '{}'.", *node->headroom, node->name);
}

}  // namespace

std::string describe(const Fault& fault, bool names_step) {
    const std::string when = !names_step       ? ""
                             : fault.step == 0 ? ", in the prompt"
                                               : fmt::format(", at step {}", fault.step);
    return fmt::format("{} in the {} stage of node '{}'{}: {}.",
                       fault.kind == FaultKind::nan ? "NaN" : to_string(fault.kind), to_string(fault.stage), fault.node,
                       when, fault.detail);
}

std::string describe(const Contract& change) {
    std::vector<std::string> fields;
    for (const auto& [field, value] : fields_of(change)) fields.push_back(fmt::format("{} {}", field, value));
    return join(fields, ", ");
}

std::string describe_settings(const AuditRun& run) {
    const Settings defaults = read_settings({});
    std::vector<std::string> changed;
    for (const auto& [name, value] : run.settings) {
        if (lower_case(value) != lower_case(defaults.value(name))) changed.push_back(fmt::format("{}={}", name, value));
    }
    return changed.empty() ? "the default settings" : join(changed, " ");
}

std::string describe_error(double error) {
    return std::isfinite(error) ? fmt::format("{:.3g}% from f32", 100 * error) : "not finite";
}

std::vector<std::string> outcome(const AuditReport& report) {
    const std::vector<NodeAudit>& nodes = report.before[0].nodes;
    const auto lasting =
        std::ranges::find_if(nodes, [](const NodeAudit& node) { return node.fault && !node.fault->repairable; });
    const auto fatal = std::ranges::find_if(nodes, defeats_any_plan);
    std::vector<std::string> lines;
    if (report.repaired) {
        const double worst = std::ranges::max(report.after, {}, &AuditRun::output_error).output_error;
        lines.push_back(fmt::format(
            "Repaired by widening {} of {} nodes. A run with the changes has no fault, and its output is {}.",
            report.changes.size(), report.after[0].nodes.size(), describe_error(worst)));
        lines.push_back(fmt::format("Cost on {}, with no KEEL_NARROWEST: {:.4g} ms before and {:.4g} ms after ({:+}%).",
                                    report.device, report.milliseconds_before, report.milliseconds_after,
                                    std::lround(100 * (report.milliseconds_after / report.milliseconds_before - 1))));
    } else if (report.after.empty() && !report.changes.empty()) {
        lines.push_back(
            fmt::format("Widening {} of {} nodes should repair {}. Each fault was cured as it came, and the figures "
                        "are of that run: the proof is a second audit with the plan.",
                        report.changes.size(), nodes.size(), lasting == nodes.end() ? "it" : "all that a plan can"));
        if (lasting != nodes.end()) lines.push_back("The plan leaves this: " + describe(*lasting->fault, false));
    } else if (report.first_fault()) {
        const auto left =
            std::ranges::find_if(report.after, [](const AuditRun& run) { return run.first_fault.has_value(); });
        const Fault& fault = left != report.after.end() ? *left->first_fault : *report.first_fault();
        if (left != report.after.end())
            lines.push_back(fmt::format("With {} nodes widened, this remains: {}", report.changes.size(),
                                        describe(fault, report.steps > 0)));
        else if (fatal != nodes.end() && fatal->name != fault.node)
            lines.push_back("No plan can repair this: " + describe(*fatal->fault, report.steps > 0));
        lines.emplace_back(fault.repairable ? "Not repaired." : "Not repaired: no contract can repair this fault.");
    }
    if (!report.plan_file.empty())
        lines.push_back(fmt::format("The plan is in {}: give it with --plan or KEEL_PLAN.", report.plan_file.string()));
    if (!report.marked_file.empty()) {
        lines.push_back(
            fmt::format("{} has OpenVINO's mark on {} layers, and passed an audit of its own. That proof is on Keel's "
                        "kernels, not OpenVINO's.",
                        report.marked_file.string(), report.marks));
    }
    return lines;
}

std::string as_summary(const AuditReport& report) {
    std::vector<std::string> lines;
    for (const AuditRun& run : report.before) {
        lines.push_back(fmt::format("Under {}: {} nodes on {}, and the output is {}.", describe_settings(run),
                                    run.nodes.size(), report.device, describe_error(run.output_error)));
        if (run.kl) {
            lines.push_back(
                fmt::format("  The logits have a KL of {:.2g} from f32, and its top token in {:.1f}% of rows.", *run.kl,
                            100 * *run.same_top));
        }
        lines.push_back(run.first_fault ? "  First fault: " + describe(*run.first_fault, report.steps > 0)
                                        : "  No fault. " + closest_to_limit(run));
    }
    std::vector<std::string> changes;
    const bool lists_changes = report.repaired || report.after.empty();
    for (const NodeAudit& node : (report.repaired ? report.after : report.before)[0].nodes) {
        if (lists_changes && report.changes.contains(node.name) && changes.size() < most_changes_listed)
            changes.push_back(fmt::format("  {:20}  {}", describe(report.changes.at(node.name)), node.name));
    }
    if (lists_changes && report.changes.size() > changes.size())
        changes.push_back(fmt::format("  and {} more", report.changes.size() - changes.size()));
    for (const std::string& sentence : outcome(report)) {
        lines.push_back(sentence);
        for (std::string& change : std::exchange(changes, {})) lines.push_back(std::move(change));
    }
    std::string text;
    for (const std::string& line : lines) text += printable(line.substr(0, line.find_last_not_of(' ') + 1)) + "\n";
    return text;
}

std::string as_json(const AuditReport& report) {
    Json changes = Json::object();
    for (const auto& [name, change] : report.changes) changes[name] = fields_of(change);
    const Json cost = {{"before_ms", report.milliseconds_before}, {"after_ms", report.milliseconds_after}};
    return json_text({{"model", report.model},
                      {"device", report.device},
                      {"first_fault", to_json(report.first_fault())},
                      {"repaired", report.repaired},
                      {"changes", changes},
                      {"cost", report.repaired ? cost : Json()},
                      {"plan", or_null(report.plan_file)},
                      {"marked", or_null(report.marked_file)},
                      {"notes", outcome(report)},
                      {"runs", to_json(report.before)},
                      {"runs_after", to_json(report.after)},
                      {"nodes", to_json(report.before[0].nodes)},
                      {"nodes_after", report.after.empty() ? Json::array() : to_json(report.after[0].nodes)}});
}

}  // namespace keel::audit
