// The report as one HTML page, with no script. Every string of the report goes through `text`.
#include <cmath>
#include <utility>

#include "base/html.hpp"
#include "base/text.hpp"
#include "jobs/run_job.hpp"
#include "report/report.hpp"

namespace keel::report {
namespace {

constexpr std::string_view page_style = R"(
h2 { font-size: 17px; margin: 30px 0 2px; } .verdict.note { border-color: #8a93a0; background: #f3f5f7; }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; margin: 12px 0; }
.tile { flex: 1 1 150px; max-width: 270px; border: 1px solid #dbe0e7; border-radius: 6px; padding: 8px 12px; }
.tile b { font-size: 24px; font-weight: 600; } .tile .quiet { display: block; }
.scroll { overflow-x: auto; } table { margin: 6px 0; }
th, td { padding: 4px 12px 4px 0; vertical-align: top; }
th { color: #5b6573; font-weight: 600; } td { overflow-wrap: break-word; }
.right { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.bar { display: inline-block; width: 110px; height: 9px; background: #e3e7ec; margin-right: 8px; }
.bar i { display: block; height: 100%; background: #0b62c4; } .share { white-space: nowrap; }
code, pre { font: 12px/1.4 ui-monospace, monospace; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: 2px 0; max-height: 240px; overflow-y: auto; }
summary { cursor: pointer; margin: 8px 0 2px; font-size: 14px; } .bad { color: #c2410c; font-weight: 600; }
.mark { display: inline-block; width: 11px; height: 11px; margin: 0 2px 0 0; box-sizing: border-box; background: #c2410c; }
.mark.passed { background: #0b62c4; } .mark.skipped { background: #dbe0e7; } .mark.not { background: none; border: 1px solid #8a93a0; }
)";

constexpr std::string_view nothing = "&ndash;";

std::string text(const Json& row, const char* key) {
    if (!row.contains(key)) return {};
    const Json& value = row.at(key);
    return escaped(value.is_string() ? value.get<std::string>() : value.dump(), true);
}

std::string code(const Json& row, const char* key = "name") {
    return "<code>" + text(row, key) + "</code>";
}

/// Three significant digits, or the whole number.
std::string figure(double value) {
    const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    return fmt::format("{:.{}f}", value, decimals);
}

std::string figure(const Json& row, const char* key, std::string_view unit = "") {
    return row.contains(key) ? figure(row.at(key).get<double>()) + std::string(unit) : std::string(nothing);
}

std::string duration(const Json& row) {
    if (!row.contains("ms")) return std::string(nothing);
    const double milliseconds = row.at("ms");
    return milliseconds < 1 ? figure(1000 * milliseconds) + " &micro;s" : figure(milliseconds) + " ms";
}

std::string bar(double share) {
    return fmt::format(R"(<span class="share"><span class="bar"><i style="width:{:.1f}%"></i></span>{:.0f}%</span>)",
                       100 * std::min(share, 1.0), 100 * share);
}

std::string share(const Json& row) {
    return row.contains("share_of_roofline") ? bar(row.at("share_of_roofline")) : std::string(nothing);
}

std::string status(const Json& row) {
    return fmt::format(R"(<span class="{}">{}</span>)", is_fault(row.at("status")) ? "bad" : "quiet",
                       text(row, "status"));
}

std::string tile(const std::string& value, std::string_view unit, const std::string& label) {
    return fmt::format(R"(<div class="tile"><b>{}</b> {}<span class="quiet">{}</span></div>)", value, unit, label);
}

std::string heading(std::string_view title, std::string_view explanation) {
    return fmt::format("<h2>{}</h2><p class=\"quiet\">{}</p>\n", title, explanation);
}

std::string folded(const std::string& summary, const std::string& body) {
    return "<details><summary>" + summary + "</summary>" + body + "</details>\n";
}

/// The first row holds the headings. A # before one marks a column of numbers.
std::string table(const Table& rows) {
    std::string html = R"(<div class="scroll"><table>)";
    for (const auto& row : rows) {
        html += "<tr>";
        const bool is_head = &row == rows.data();
        for (std::size_t i = 0; i < rows[0].size(); ++i) {
            const bool is_number = rows[0][i].starts_with('#');
            html += fmt::format("<{0}{1}>{2}</{0}>", is_head ? "th" : "td", is_number ? R"( class="right")" : "",
                                i < row.size() ? row[i].substr(is_head && is_number ? 1 : 0) : "");
        }
        html += "</tr>\n";
    }
    return html + "</table></div>";
}

std::string top(const Json& report) {
    const Json& device = report.at("device");
    std::string html = fmt::format(
        "<h1>{}</h1><p class=\"quiet\">{} {} &middot; report of Keel {} &middot; {:.0f} s of {:g} s</p>\n",
        device.empty() ? "No device" : text(device, "name"), text(device, "platform"), text(device, "driver"),
        text(report, "keel"), report.at("seconds").get<double>(), report.at("deadline_s").get<double>());
    const std::size_t faults = report.at("faults").size();
    const Json& check = report.at("check");
    const auto passed = std::ranges::count_if(check, [](const Json& row) { return row.at("status") == "passed"; });
    html += faults == 0 ? fmt::format(R"(<p class="verdict good"><b>No fault in what ran.</b> )")
                        : fmt::format(R"(<p class="verdict"><b>{} fault{}.</b> )", faults, faults == 1 ? "" : "s");
    if (!check.empty()) html += fmt::format("{} variant{} passed the check.", passed, passed == 1 ? "" : "s");
    html += "</p>\n";
    for (const char* list : {"notes", "missing_gpus"}) {
        for (const Json& note : report.at(list))
            html += R"(<p class="verdict note">)" + escaped(note.get<std::string>()) + "</p>\n";
    }
    return html;
}

std::string faults(const Json& report) {
    if (report.at("faults").empty()) return {};
    Table rows = {{"What", "Where", "Fault", "Cause"}};
    for (const Json& fault : report.at("faults")) {
        rows.push_back({code(fault), text(fault, "part"), status(fault),
                        "<pre>" + text(fault, "message") + "\n" + text(fault, "log") + "</pre>"});
    }
    return heading("Faults", "Each cost only its own row.") + table(rows);
}

std::string steps(const Json& decoder, const char* key, std::string_view what) {
    if (!decoder.contains(key)) return {};
    Json all = {{"ms", 0.0}};
    for (const Json& step : decoder.at(key)) all["ms"] = all.at("ms").get<double>() + step.at("ms").get<double>();
    Table rows = {{"Part", "Kernel", "#Steps", "#Time", "Share"}};
    for (const Json& step : decoder.at(key)) {
        rows.push_back({text(step, "part"), code(step), text(step, "steps"), duration(step),
                        bar(step.at("ms").get<double>() / std::max(all.at("ms").get<double>(), 1e-9))});
    }
    return folded(fmt::format("{}: {} takes {} on the device", text(decoder, "name"), what, duration(all)),
                  table(rows));
}

std::string decoders(const Json& report) {
    if (report.at("decoders").empty()) return {};
    std::string tiles;
    std::string details;
    for (const Json& decoder : report.at("decoders")) {
        const std::string name = text(decoder, "name");
        if (decoder.at("status") != "timed") {
            tiles += tile(std::string(nothing), status(decoder), name);
            continue;
        }
        for (const char* phase : {"generation", "prompt"}) {
            if (!decoder.contains(phase)) continue;
            const Json& timed = decoder.at(phase);
            const std::string label = fmt::format("{}<br>{} of {} tokens{}", name, phase, text(timed, "tokens"),
                                                  timed.at("is_warm") ? "" : ", with no warm-up");
            tiles += tile(figure(timed, "tokens_per_s"), "tokens/s",
                          label + (timed.contains("share_of_roofline") ? "<br>" + share(timed) + " of bandwidth" : ""));
        }
        details += steps(decoder, "token_steps", "one token") + steps(decoder, "prompt_steps", "the prompt");
        if (decoder.contains("log")) details += folded(name + ": warnings", "<pre>" + text(decoder, "log") + "</pre>");
    }
    return heading("Whole decoders",
                   "Random Q4_0 weights, a Q6_K output head and an f16 KV cache. One layer was first checked against "
                   "the fallback.") +
           R"(<div class="tiles">)" + tiles + "</div>\n" + details;
}

std::string roofline(const Json& report) {
    const Json& roofs = report.at("roofline");
    if (roofs.empty()) return {};
    std::string matrix;
    for (const std::string type : {"f16", "int8"}) {
        const std::string key = type + "_matrix_gop_s";
        if (roofs.contains(key))
            matrix += tile(figure(roofs, key.c_str()), "GOP/s", type + " products, " + text(roofs, "matrix_route"));
    }
    return heading("Roofline", "Measured with kernels that do nothing else.") + R"(<div class="tiles">)" +
           tile(figure(roofs, "memory_gb_s"), "GB/s", "reading memory") +
           tile(figure(roofs, "f32_gop_s"), "GOP/s", "f32 products") +
           tile(figure(roofs, "int8_gop_s"), "GOP/s", "int8 products, " + text(roofs, "int8_route")) + matrix +
           tile(figure(roofs, "launch_us"), "&micro;s", "a launch among many") +
           tile(figure(roofs, "round_trip_us"), "&micro;s", "a launch and its wait") + "</div>\n";
}

std::string title_of(const Json& kernel) {
    const Json& shape = kernel.at("shape");
    const auto size = [&](std::size_t axis) { return shape.at(axis).get<std::int64_t>(); };
    if (kernel.at("op") == "attention")
        return fmt::format("Attention, {} {} &times; {} keys", size(0), size(0) == 1 ? "query" : "causal", size(1));
    return fmt::format("{}, {} row{}, {} &times; {}", upper_case(text(kernel, "type")), size(0),
                       size(0) == 1 ? "" : "s", size(1), size(2));
}

std::vector<std::string> timing_cells(const Json& kernel, const Json& candidate) {
    if (candidate.at("status") != "timed") return {code(candidate), status(candidate), "", ""};
    return {code(candidate), duration(candidate),
            kernel.value("bound", "") == "memory" ? figure(candidate, "gb_s", " GB/s")
                                                  : figure(candidate, "gop_s", " GOP/s"),
            share(candidate)};
}

/// `peers` are those that timed anything.
std::vector<std::string> kernel_cells(const Json& kernel, const std::vector<std::string>& peers) {
    const Json& candidates = kernel.at("candidates");
    if (candidates.empty()) return {title_of(kernel), "", status(kernel)};
    const Json& chosen = candidates[0];
    std::vector<std::string> cells = timing_cells(kernel, chosen);
    cells.insert(cells.begin(), title_of(kernel));
    double best = INFINITY;
    for (std::size_t i = 1; i < candidates.size(); ++i) best = std::min(best, candidates[i].value("ms", best));
    cells.push_back(chosen.contains("ms") && std::isfinite(best)
                        ? fmt::format("{:.2f}&times;", chosen.at("ms").get<double>() / best)
                        : std::string(nothing));
    for (const std::string& peer : peers) {
        const bool has_ratio = chosen.contains("ratios") && chosen.at("ratios").contains(peer);
        cells.push_back(has_ratio ? fmt::format("{:.2f}&times;", chosen.at("ratios").at(peer).get<double>())
                                  : std::string(nothing));
    }
    return cells;
}

std::string kernels(const Json& report) {
    if (report.at("kernels").empty()) return {};
    std::vector<std::string> peers;
    Table rows = {{"Work", "Default kernel", "#Time", "#Rate", "Share of roofline", "#Best rival"}};
    std::string about_peers;
    for (const Json& peer : report.at("peers")) {
        about_peers += fmt::format("<p class=\"quiet\">{}: {}. {}</p>", text(peer, "name"), text(peer, "status"),
                                   text(peer, "message"));
        if (peer.at("status") != "absent" && peer.at("status") != "failed")
            rows[0].push_back("#To " + escaped(peers.emplace_back(peer.at("name"))));
    }
    Table all = {{"Work", "Kernel", "#Time", "#Rate", "Share of roofline", ""}};
    for (const Json& kernel : report.at("kernels")) {
        rows.push_back(kernel_cells(kernel, peers));
        std::string title = title_of(kernel);
        for (const Json& candidate : kernel.at("candidates")) {
            std::vector<std::string>& cells = all.emplace_back(timing_cells(kernel, candidate));
            cells.insert(cells.begin(), std::exchange(title, ""));
            if (candidate.at("status") == "skipped") cells.push_back(text(candidate, "message"));
        }
        for (const Json& peer : kernel.at("peers")) {
            all.push_back({std::exchange(title, ""), text(peer, "name") + " in f16",
                           peer.contains("ms") ? duration(peer) : status(peer), "", "", text(peer, "message")});
        }
    }
    return heading("Hot kernels",
                   "Each was checked against the fallback before it was timed. The last columns are speeds: the best "
                   "rival tile's over the default's, and the default's over a peer's in f16. Work that fits in a "
                   "cache can pass 100%.") +
           table(rows) + about_peers + folded("Every rival tile and peer", table(all));
}

std::string check(const Json& report) {
    if (report.at("check").empty()) return {};
    Table ops = {{"Op", "Variants", "#Passed", "#Cases"}};
    Table all = {{"Variant", "Result", "#Cases", "#Programs", ""}};
    int passed = 0;
    int cases = 0;
    for (const Json& row : report.at("check")) {
        if (ops.back()[0] != text(row, "op")) {
            ops.push_back({text(row, "op"), "", "", ""});
            passed = cases = 0;
        }
        ops.back()[1] +=
            fmt::format(R"(<span class="mark {0}" title="{1}: {0}"></span>)", text(row, "status"), text(row, "name"));
        ops.back()[2] = std::to_string(passed += row.at("status") == "passed" ? 1 : 0);
        ops.back()[3] = std::to_string(cases += row.value("cases", 0));
        const bool has_run = row.value("programs", 0) != 0;
        all.push_back({code(row), status(row), has_run ? text(row, "cases") : "",
                       has_run ? text(row, "programs") + " of " + text(row, "all_programs") : "",
                       row.at("status") == "skipped" ? text(row, "message") : ""});
    }
    return heading("Check", R"(A sample of <code>keel check</code>. Each square is a variant: )"
                            R"(<span class="mark passed"></span> passed, <span class="mark"></span> fault, )"
                            R"(<span class="mark skipped"></span> not for this device, )"
                            R"(<span class="mark not"></span> not run.)") +
           table(ops) + folded("Every variant", table(all));
}

std::string device(const Json& report) {
    const Json& facts = report.at("device");
    if (facts.empty()) return {};
    std::vector<std::string> probes;
    for (const Json& probe : report.at("probes"))
        probes.push_back(code(probe) + (probe.at("works") ? " works" : R"( <span class="bad">fails</span>)"));
    const auto in_units = [&](const char* key, int shift) { return facts.at(key).get<std::int64_t>() >> shift; };
    return heading("Device", "An instruction is used only where its probe gave the right answer.") +
           table({{"Fact", "Value"},
                  {"Probes", join(probes, ", ")},
                  {"Vendor", text(facts, "vendor")},
                  {"Version", text(facts, "version")},
                  {"Language", text(facts, "language")},
                  {"Compute&nbsp;units", text(facts, "compute_units")},
                  {"Memory", fmt::format("{} MiB{}, and {} MiB in one buffer", in_units("memory", 20),
                                         facts.at("shares_host_memory") ? " shared with the host" : "",
                                         in_units("largest_buffer", 20))},
                  {"Work&#8209;group", fmt::format("{} work-items, and {} KiB of local memory",
                                                   text(facts, "largest_group"), in_units("local_memory", 10))}}) +
           folded("Extensions", "<pre>" + text(facts, "extensions") + "</pre>");
}

}  // namespace

std::string page_of(const Json& report) {
    std::string page = page_start("Keel report", page_style);
    for (const auto section : {top, faults, decoders, roofline, kernels, check, device}) page += section(report);
    return page + "</html>\n";
}

}  // namespace keel::report
