#include "tune/from_report.hpp"

#include "backends/ocl/disk_cache.hpp"
#include "base/errors.hpp"
#include "base/json_file.hpp"
#include "tune/tuner.hpp"

namespace keel::tune {
namespace {

constexpr std::size_t most_bytes = std::size_t{64} << 20;

void check_origin(const nlohmann::json& report, const DeviceReport& device, const DeviceFacts& facts) {
    if (!report.is_object() || !report.contains("keel_report")) refuse("this is no report.json of `keel report`");
    if (report.at("keel_report") != report_version) refuse("its version is not {}, which Keel reads", report_version);
    if (report.at("winners").empty()) refuse("it has no winners: no kernel was both checked and timed");
    const nlohmann::json& made_on = report.at("device");
    if (made_on.at("kind") != kind_of_device(device, facts)) {
        refuse("it was made on another kind of device, '{}' ({}). This is '{}' ({})",
               made_on.at("name").get<std::string>(), made_on.at("family").get<std::string>(), device.name,
               family_of(device, facts));
    }
}

/// The selector would pass over such an entry, and the user would think that it is in use.
void check_variant(const TuningKey& key, const TunedVariant& tuned) {
    const Variant* variant = find_variant(tuned.variant);
    if (variant == nullptr || to_string(variant->op) != key.op || variant->parameters != tuned.parameters) {
        refuse("this release has no variant '{}' of {} with its parameters: run `keel report` again", tuned.variant,
               key.op);
    }
}

TuningTable read_winners(const nlohmann::json& report, const DeviceReport& device, const DeviceFacts& facts,
                         std::vector<TunedOp>& ops) try {
    check_origin(report, device, facts);
    if (!report.at("winners").is_array()) refuse("its \"winners\" is no list");
    TuningTable all;
    for (const nlohmann::json& winner : report.at("winners")) {
        const auto [key, tuned] = ocl::read_tuning_entry(winner);
        check_variant(key, tuned);
        all[key] = tuned;
        ops.push_back({key.op, key.form, winner.at("shape").get<Shape>(), winner.at("default"), tuned.variant,
                       tuned.speedup, winner.at("candidates")});
    }
    return all;
} catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    refuse("it is damaged:{}", cause.substr(cause.find(']') + 1));
}

}  // namespace

std::string kind_of_device(const DeviceReport& device, const DeviceFacts& facts) {
    return ocl::cache_key({.name = device.name}, "", family_of(device, facts));
}

TuneReport take_winners(const os::Path& report, const DeviceReport& device, const DeviceFacts& facts,
                        const os::Path& directory) {
    const nlohmann::json json = read_json_file(report, most_bytes);
    TuneReport taken{.file = ocl::tuning_path(directory, device)};
    const TuningTable winners =
        in_context([&] { return report.string(); }, [&] { return read_winners(json, device, facts, taken.ops); });
    ocl::TuningFile file = stored_tuning(taken.file, device, facts);
    for (const auto& [key, tuned] : winners) file.entries[key] = tuned;
    ocl::write_tuning_file(taken.file, file);
    return taken;
}

}  // namespace keel::tune
