#include "backends/ocl/tuning_file.hpp"

#include <algorithm>
#include <limits>

#include "backends/ocl/disk_cache.hpp"
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/json_file.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

constexpr int tuning_version = 1;
constexpr std::size_t most_file_bytes = std::size_t{16} << 20;
constexpr std::size_t longest_name = 48;
constexpr std::size_t digest_letters = 12;

std::int64_t count_in(const nlohmann::json& value, std::int64_t most = std::numeric_limits<std::int64_t>::max()) {
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() > static_cast<std::uint64_t>(most))
        refuse("a size in it is no count");
    return value.get<std::int64_t>();
}

const nlohmann::json& list_at(const nlohmann::json& object, const char* key) {
    if (!object.at(key).is_array()) refuse("its \"{}\" is no list", key);
    return object.at(key);
}

TuningFile parse_tuning(const nlohmann::json& json) try {
    if (json.at("version") != tuning_version) refuse("its version is not {}, which Keel reads", tuning_version);
    TuningFile file{json.at("device"), json.at("driver"), json.at("family")};
    for (const nlohmann::json& entry : list_at(json, "entries")) {
        const auto [key, tuned] = read_tuning_entry(entry);
        file.entries[key] = tuned;
    }
    return file;
} catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    refuse("it is damaged:{}", cause.substr(cause.find(']') + 1));
}

std::optional<TuningFile> read_or_warn(const os::Path& path) {
    try {
        return read_tuning_file(path);
    } catch (const Error& error) {
        warn_once(path.string(),
                  printable(fmt::format("{}. This tuning file is not used, and stays as it is", error.what())));
        return std::nullopt;
    }
}

}  // namespace

os::Path tuning_path(const os::Path& directory, const DeviceReport& device) {
    std::string name = lower_case(device.name.substr(0, longest_name));
    std::ranges::replace_if(
        name, [](char letter) { return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9'); }, '-');
    const DeviceReport identity{.name = device.name, .platform = device.platform, .driver = device.driver};
    return directory / fmt::format("{}-{}.json", name, cache_key(identity, "", "").substr(0, digest_letters));
}

std::pair<TuningKey, TunedVariant> read_tuning_entry(const nlohmann::json& entry) {
    TuningKey key{entry.at("op"), entry.at("form"), count_in(entry.at("rows"))};
    for (const nlohmann::json& size : list_at(entry, "sizes")) key.sizes.push_back(count_in(size));
    TunedVariant tuned{.variant = entry.at("variant"), .speedup = entry.at("speedup")};
    for (const auto& parameter : entry.at("parameters").items())
        tuned.parameters[parameter.key()] =
            static_cast<int>(count_in(parameter.value(), std::numeric_limits<int>::max()));
    return {key, tuned};
}

Json tuning_entry(const TuningKey& key, const TunedVariant& tuned) {
    return {{"op", key.op},
            {"form", key.form},
            {"rows", key.rows},
            {"sizes", key.sizes},
            {"variant", tuned.variant},
            {"parameters", tuned.parameters},
            {"speedup", tuned.speedup}};
}

TuningFile read_tuning_file(const os::Path& path) {
    const nlohmann::json json = read_json_file(path, most_file_bytes);
    return in_context([&] { return path.string(); }, [&] { return parse_tuning(json); });
}

void write_tuning_file(const os::Path& path, const TuningFile& file) {
    Json entries = Json::array();
    for (const auto& [key, tuned] : file.entries) entries.push_back(tuning_entry(key, tuned));
    os::make_private_directory(path.parent_path().parent_path());
    os::make_private_directory(path.parent_path());
    os::write_file(path, {json_text({{"version", tuning_version},
                                     {"device", file.device},
                                     {"driver", file.driver},
                                     {"family", file.family},
                                     {"entries", entries}}),
                          "\n"});
}

Tuning load_tuning(const os::Path& directory, const DeviceReport& device, const DeviceFacts& facts) {
    std::vector<os::Path> paths;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
        if (entry->path().extension() == ".json") paths.push_back(entry->path());
    }
    // So that the same files always give the same kernels.
    std::ranges::sort(paths);
    Tuning tuning;
    for (const os::Path& path : paths) {
        std::optional<TuningFile> file = read_or_warn(path);
        if (path == tuning_path(directory, device)) {
            if (!file) return {};
            tuning.device = std::move(file->entries);
        } else if (file && file->family == family_of(device, facts)) {
            tuning.family.merge(file->entries);
        }
    }
    return tuning;
}

}  // namespace keel::ocl
