// The report as one HTML page, with inline SVG and no script.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "audit/measures.hpp"
#include "audit/report.hpp"
#include "base/html.hpp"
#include "kernel_selector/tallies.hpp"

namespace keel::audit {
namespace {

constexpr std::string_view page_style = R"(
h2 { font-size: 16px; margin: 16px 0 2px; } summary { cursor: pointer; margin: 12px 0 4px; font-weight: 600; }
svg { width: 100%; font-size: 12px; } svg text { fill: #5b6573; }
path { fill: none; stroke-width: 1.4; stroke-linejoin: round; stroke-linecap: round; }
.grid { stroke: #e3e7ec; } .before { stroke: #c2410c; } .after { stroke: #0b62c4; } .plain { stroke: #5b6573; }
.limit { stroke: #1c2430; stroke-dasharray: 5 4; } .dots { stroke-width: 4; } .ticks { stroke-width: 2; }
.broken { fill: #c2410c; opacity: .1; } .node { fill: transparent; } .node:hover { fill: #1c243033; }
th, td { padding: 2px 8px 2px 0; } td:first-child { overflow-wrap: anywhere; } tr.fault { background: #fff4ec; }
)";

std::string figure(const std::optional<double>& value) {
    return value ? fmt::format("{:.3g}", *value) : "&ndash;";
}

std::optional<double> largest_of(const NodeAudit& node) {
    return node.most ? std::optional(std::max(-*node.least, *node.most)) : std::nullopt;
}

using Reading = std::optional<double> (*)(const NodeAudit&);

/// Nodes in their order, against a logarithmic axis from 10^lowest to 10^highest.
class Chart {
public:
    Chart(std::vector<std::string> names, int lowest, int highest) : lowest_(lowest), highest_(highest) {
        for (std::string& name : names) places_.emplace(std::move(name), places_.size());
        const int step = (highest - lowest + 7) / 8;
        for (int power = lowest; power <= highest; power += step) {
            const double y = y_of(std::pow(10, power));
            body_ += fmt::format(
                R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">1e{}</text>)", left,
                y, right, left - 6, y + 4, power);
        }
        body_ += fmt::format(
            R"(<text x="{0}" y="{2}">first node</text><text x="{1}" y="{2}" text-anchor="end">node {3}</text>)", left,
            right, bottom + 22, places_.size());
    }

    void add_series(const AuditRun& run, Reading read, const std::string& style, const std::string& label) {
        const bool as_dots = style.ends_with("dots");
        std::string path;
        bool is_drawing = false;
        for (const NodeAudit& node : run.nodes) {
            const std::optional<double> value = read(node);
            if (node.non_finite != 0 && style == "before") is_drawing = false;
            if (value.value_or(0) <= 0 || (node.non_finite != 0 && style == "before")) continue;
            path += fmt::format("{}{:.1f} {:.1f}h0", is_drawing && !as_dots ? "L" : "M", x_of(node.name), y_of(*value));
            is_drawing = true;
        }
        add_path(style, path, label);
    }

    void add_limit(double value, const std::string& label) {
        add_path("limit", fmt::format("M{} {:.1f}H{}", left, y_of(value), right), label);
    }

    void add_ticks(const std::map<std::string, Contract>& changes) {
        std::string path;
        for (const auto& change : changes) path += fmt::format("M{:.1f} {}v8", x_of(change.first), bottom + 1);
        add_path("after ticks", path, "widened");
    }

    /// Shades the nodes that are not finite, marks the first fault, and names each node under the pointer.
    std::string finish(const AuditRun& run) && {
        const double width = (right - left) / static_cast<double>(std::max<std::size_t>(places_.size(), 1));
        for (const NodeAudit& node : run.nodes) {
            const std::string box =
                fmt::format(R"(x="{:.2f}" y="{}" width="{:.2f}" height="{}" shape-rendering="crispEdges")",
                            x_of(node.name) - width / 2, top, width, bottom - top);
            if (node.non_finite != 0) body_ += fmt::format(R"(<rect class="broken" {}/>)", box);
            body_ += fmt::format(
                R"(<rect class="node" {}><title>{}&#10;largest {}, own error {}, so far {}</title></rect>)", box,
                escaped(node.name), figure(largest_of(node)), figure(node.error), figure(node.error_so_far));
        }
        if (run.first_fault) {
            body_ += fmt::format(
                R"(<path class="before" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">first fault</text>)",
                x_of(run.first_fault->node), top, bottom, bottom + 22);
        }
        return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img">{}</svg>)", right + 30, bottom + 28, body_);
    }

private:
    static constexpr double left = 44;
    static constexpr double right = 1000;
    static constexpr double top = 26;
    static constexpr double bottom = 186;

    void add_path(const std::string& style, const std::string& path, const std::string& label) {
        if (path.empty()) return;
        constexpr double letter_width = 6.6;
        body_ += fmt::format(
            R"(<path class="{0}" d="{1}"/><path class="{0}" d="M{2} 9{3}"/><text x="{4}" y="13">{5}</text>)", style,
            path, legend_,
            style.ends_with("dots")    ? "m8 0h0"
            : style.ends_with("ticks") ? "m8 -4v8"
                                       : "h16",
            legend_ + 21, label);
        legend_ += 40 + letter_width * static_cast<double>(label.size());
    }

    double x_of(const std::string& name) const {
        const auto place = places_.find(name);
        return left + (right - left) * (static_cast<double>(place == places_.end() ? 0 : place->second) + 0.5) /
                          static_cast<double>(places_.size());
    }
    double y_of(double value) const {
        return bottom - (bottom - top) * std::clamp((std::log10(value) - lowest_) / (highest_ - lowest_), 0.0, 1.0);
    }

    std::map<std::string, std::size_t> places_;
    int lowest_;
    int highest_;
    double legend_ = left;
    std::string body_;
};

/// A repair can add nodes that round, and remove some.
std::vector<std::string> names_in_order(const AuditRun& before, const AuditRun* after) {
    std::vector<std::string> names;
    for (const NodeAudit& node : before.nodes) names.push_back(node.name);
    auto next = names.begin();
    for (std::size_t i = 0; after != nullptr && i < after->nodes.size(); ++i) {
        const auto known = std::ranges::find(names, after->nodes[i].name);
        next = (known != names.end() ? known : names.insert(next, after->nodes[i].name)) + 1;
    }
    return names;
}

std::string charts(const AuditReport& report, const AuditRun& before, const AuditRun* after) {
    const std::vector<std::string> names = names_in_order(before, after);
    double largest = largest_half;
    for (const NodeAudit& node : before.nodes) largest = std::max(largest, largest_of(node).value_or(0));
    Chart range(names, -1, static_cast<int>(std::log10(largest) + 1.3));
    range.add_series(before, largest_of, "plain", "largest magnitude in f32");
    range.add_limit(largest_half, "largest half, 65504");

    Chart so_far(names, -5, 1);
    Chart own(names, -5, 1);
    for (const AuditRun* run : {after, &before}) {
        if (run == nullptr) continue;
        const std::string side = run == after ? "after" : "before";
        so_far.add_series(*run, [](const NodeAudit& node) { return node.error_so_far; }, side, side);
        own.add_series(*run, [](const NodeAudit& node) { return node.error; }, side + " dots", side);
    }
    for (Chart* chart : {&range, &so_far, &own}) chart->add_ticks(report.changes);
    return fmt::format(
        "<h2>Range by layer</h2>{}<h2>Relative error so far</h2>{}<h2>Relative error of the node alone</h2>{}"
        "<p class=\"quiet\">Nodes are shaded where they hold NaN or an infinity before the repair, and f32 does "
        "not.</p>\n",
        std::move(range).finish(before), std::move(so_far).finish(before), std::move(own).finish(before));
}

std::string events_of(const NodeAudit& node) {
    std::string text;
    for (const Stage stage : all_stages) {
        const StageCounts& counts = node.counts.at(static_cast<std::size_t>(stage));
        if (counts.overflow + counts.underflow + counts.nan != 0)
            text += fmt::format("{}&nbsp;{}/{}/{} ", to_string(stage), counts.overflow, counts.underflow, counts.nan);
    }
    return text;
}

std::string node_table(const std::string& title, const AuditRun& run) {
    std::string text = fmt::format(
        "<details><summary>{}</summary><table><tr><th>Node<th>Type<th>acc, src, store<th>Least<th>Most<th>Headroom"
        "<th>Own error<th>So far<th>Overflows/underflows/NaNs\n",
        title);
    for (const NodeAudit& node : run.nodes) {
        text += fmt::format("<tr{}><td>{}<td>{}<td>{}&nbsp;{}&nbsp;{}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{}\n",
                            node.fault ? " class=\"fault\"" : "", escaped(node.name), escaped(node.type),
                            to_string(node.used.acc), to_string(node.used.src), to_string(node.used.store),
                            figure(node.least), figure(node.most), figure(node.headroom), figure(node.error),
                            node.non_finite != 0 ? "not&nbsp;finite" : figure(node.error_so_far), events_of(node));
    }
    return text + "</table></details>\n";
}

}  // namespace

std::string as_html(const AuditReport& report) {
    std::string page =
        fmt::format("{}<h1>Keel audit</h1><p class=\"quiet\">{} on {}</p>\n", page_start("Keel audit", page_style),
                    escaped(std::filesystem::path(report.model).filename().string()), escaped(report.device));
    for (const AuditRun& run : report.before) {
        page +=
            fmt::format("<div class=\"verdict{}\"><p>{}</p><p class=\"quiet\">Under {}, the output is {}.</p></div>\n",
                        run.first_fault ? "" : " good",
                        run.first_fault ? "<b>First fault:</b> " + escaped(describe(*run.first_fault, report.steps > 0))
                                        : "<b>No fault.</b>",
                        escaped(describe_settings(run)), describe_error(run.output_error));
    }
    std::string sentences;
    for (const std::string& sentence : outcome(report)) sentences += "<p>" + escaped(sentence) + "</p>";
    if (!sentences.empty())
        page += fmt::format("<div class=\"verdict{}\">{}</div>\n", report.is_clean() ? " good" : "", sentences);

    for (std::size_t i = 0; i < report.before.size(); ++i) {
        const AuditRun* after = report.after.empty() ? nullptr : &report.after[i];
        if (report.before.size() > 1) page += "<h2>Under " + escaped(describe_settings(report.before[i])) + "</h2>\n";
        page += charts(report, report.before[i], after) + node_table("Every node", report.before[i]);
        if (after != nullptr) page += node_table("Every node, after the changes", *after);
    }
    if (!report.changes.empty()) page += "<h2>Changes</h2><table id=\"changes\"><tr><th>Node<th>Widened to\n";
    for (const auto& [name, change] : report.changes)
        page += fmt::format("<tr><td>{}<td>{}\n", escaped(name), describe(change));
    return page + (report.changes.empty() ? "" : "</table>") + "</html>\n";
}

}  // namespace keel::audit
