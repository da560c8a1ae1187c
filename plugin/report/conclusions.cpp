#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "jobs/run_job.hpp"
#include "report/report.hpp"

namespace keel::report {
namespace {

/// The key of the highest peak rate for products of this type, whether or not the kernel uses that instruction.
std::string roof_for(const std::string& products, const Json& roofline) {
    const std::string plain = products == "int8" ? "int8_gop_s" : "f32_gop_s";
    const std::string matrix = products + "_matrix_gop_s";
    return roofline.contains(matrix) && roofline.at(matrix) > roofline.at(plain) ? matrix : plain;
}

/// The roofline's time is the longer of reading each byte once and doing each product.
void add_shares(Json& kernel, const Json& roofline) {
    if (!kernel.contains("bytes")) return;
    const double bytes = kernel.at("bytes");
    const double operations = kernel.at("operations");
    if (!roofline.empty()) {
        const double reading = bytes / roofline.at("memory_gb_s").get<double>() / 1e6;
        const std::string roof = roof_for(kernel.at("products"), roofline);
        const double multiplying = operations / roofline.at(roof).get<double>() / 1e6;
        kernel["roof"] = roof;
        kernel["bound"] = reading >= multiplying ? "memory" : "products";
        kernel["roofline_ms"] = std::max(reading, multiplying);
    }
    for (Json& candidate : kernel["candidates"]) {
        if (candidate.at("status") != "timed") continue;
        const double milliseconds = candidate.at("ms");
        candidate["gb_s"] = bytes / milliseconds / 1e6;
        candidate["gop_s"] = operations / milliseconds / 1e6;
        if (!roofline.empty()) candidate["share_of_roofline"] = kernel.at("roofline_ms").get<double>() / milliseconds;
        for (const Json& peer : kernel.at("peers")) {
            if (peer.contains("ms"))
                candidate["ratios"][peer.at("name").get<std::string>()] = peer.at("ms").get<double>() / milliseconds;
        }
    }
}

/// Keel's own faults. A peer that fails is only left out of the comparison.
Json faults_of(const Json& report) {
    Json faults = Json::array();
    const auto add = [&](const Json& rows, const std::string& part) {
        for (const Json& row : rows) {
            if (!is_fault(row.at("status"))) continue;
            Json& fault = faults.emplace_back(Json{{"part", part}});
            for (const char* key : {"name", "status", "message", "log"}) {
                if (row.contains(key)) fault[key] = row.at(key);
            }
        }
    };
    for (const char* part : {"jobs", "check", "decoders", "kernels"}) add(report.at(part), part);
    for (const Json& kernel : report.at("kernels")) add(kernel.at("candidates"), kernel.at("name"));
    return faults;
}

bool share_an_entry(const Json& first, const Json& second) {
    return std::ranges::all_of(std::array{"op", "form", "rows", "sizes"},
                               [&](const char* key) { return first.at(key) == second.at(key); });
}

/// A variant that had a fault anywhere wins nowhere. An entry serves a range of shapes, so it must win at each of them.
Json winners_of(const Json& report, const Json& faults) {
    std::set<std::string> faulty;
    for (const Json& fault : faults) faulty.insert(fault.at("name").get<std::string>());
    std::vector<Json> all;
    for (const Json& kernel : report.at("kernels")) {
        if (kernel.contains("winner")) all.push_back(kernel.at("winner"));
    }
    Json winners = Json::array();
    for (const Json& winner : all) {
        const auto shares = [&](const Json& other) { return share_an_entry(winner, other); };
        const auto disputes = [&](const Json& other) {
            return shares(other) && other.at("variant") != winner.at("variant");
        };
        if (!faulty.contains(winner.at("variant")) && std::ranges::none_of(all, disputes) &&
            std::ranges::none_of(winners, shares))
            winners.push_back(winner);
    }
    return winners;
}

Json notes_of(const Json& report) {
    Json notes = Json::array();
    if (!report.at("is_finished")) notes.push_back("The run had not ended when this was written.");
    if (report.at("is_scaled_down")) {
        notes.push_back(fmt::format("{}The shapes are scaled down, and the figures say nothing of an 8B model.",
                                    report.at("device").at("type") == "gpu" ? "" : "This device is no GPU. "));
    }
    if (report.contains("as_gpu")) {
        notes.push_back(fmt::format("The kernels are the twins of those for {}, and their times say nothing of it.",
                                    report.at("as_gpu").get<std::string>()));
    }
    if (report.at("has_edited_kernels")) notes.push_back("The kernels came from KEEL_KERNEL_DIR.");
    for (const Json& decoder : report.at("decoders")) {
        if (!decoder.contains("layers") || decoder.at("layers") == decoder.at("all_layers")) continue;
        notes.push_back(fmt::format("The memory holds only {} of the {} layers of {}, and its figures are for those.",
                                    decoder.at("layers").dump(), decoder.at("all_layers").dump(),
                                    decoder.at("name").get<std::string>()));
    }
    std::vector<std::string> missed;
    for (const Json& job : report.at("jobs")) {
        if (job.at("status") == "late") missed.push_back("the " + job.at("name").get<std::string>());
    }
    for (const auto& [part, what] :
         {std::pair("check", "variants of the check"), {"decoders", "decoders"}, {"kernels", "hot kernels"}}) {
        const auto count =
            std::ranges::count_if(report.at(part), [](auto& row) { return row.at("status") == "not run"; });
        if (count != 0 && std::ranges::count(report.at("parts"), Json(part)) != 0)
            missed.push_back(fmt::format("{} of the {} {}", count, report.at(part).size(), what));
    }
    if (report.at("is_finished") && !missed.empty())
        notes.push_back("There was no time for " + join(missed, ", ") + ": raise --deadline.");
    return notes;
}

}  // namespace

Json with_conclusions(Json report) {
    const Json roofline = report.at("roofline");
    for (Json& kernel : report["kernels"]) add_shares(kernel, roofline);
    for (Json& decoder : report["decoders"]) {
        if (roofline.empty() || !decoder.contains("generation")) continue;
        const double bytes = decoder.at("bytes_per_token").get<double>();
        Json& generation = decoder["generation"];
        generation["share_of_roofline"] =
            generation.at("tokens_per_s").get<double>() * bytes / 1e9 / roofline.at("memory_gb_s").get<double>();
    }
    const Json faults = faults_of(report);
    report.update({{"faults", faults}, {"notes", notes_of(report)}, {"winners", winners_of(report, faults)}});
    for (Json& kernel : report["kernels"]) kernel.erase("winner");
    return report;
}

}  // namespace keel::report
