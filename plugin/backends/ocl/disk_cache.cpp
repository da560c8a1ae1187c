#include "backends/ocl/disk_cache.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os_private.hpp"
#include "base/os_staging.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

namespace fs = std::filesystem;

constexpr const char* extension = ".bin";

std::string digest(std::string_view content) {
    const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string header_start(const std::string& key) {
    return fmt::format("keel 1 {} ", key);
}

std::string header(const std::string& key, std::string_view content) {
    return header_start(key) + digest(content) + "\n";
}

/// The folder may hold other files too, even a model's weights.
bool is_entry(const os::Path& file) {
    const std::u8string stem = file.stem().u8string();
    const std::string start = header_start({stem.begin(), stem.end()});
    return os::read_private_file(file, start.size()) == start;
}

/// Removes the entries that were used longest ago. Other processes may be doing the same.
void shrink(const os::Path& directory, std::uintmax_t most_bytes) {
    struct Candidate {
        fs::file_time_type used;
        std::uintmax_t bytes;
        os::Path path;
    };
    std::vector<Candidate> files;
    std::uintmax_t total = 0;
    std::error_code error;
    for (fs::directory_iterator file(directory, error), end; !error && file != end; file.increment(error)) {
        if (file->path().extension() != extension) continue;
        std::error_code gone;
        const std::uintmax_t bytes = file->file_size(gone);
        if (gone) continue;
        files.push_back({file->last_write_time(gone), bytes, file->path()});
        total += bytes;
    }
    if (total <= most_bytes) return;

    std::ranges::sort(files, std::greater(), &Candidate::used);
    total = 0;
    for (const Candidate& file : files) {
        if (!is_entry(file.path)) continue;
        total += file.bytes;
        if (total > most_bytes) fs::remove(file.path, error);
    }
}

/// The time of a write comes from a coarser clock, by which a new entry could seem older than one just loaded.
void mark_as_used(const os::Path& file) {
    std::error_code ignored;
    fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
}

std::optional<std::string> content_of(const std::string& key, const std::optional<std::string>& entry) {
    if (!entry) return std::nullopt;
    std::string content = entry->substr(entry->find('\n') + 1);
    return entry->starts_with(header(key, content)) ? std::optional(std::move(content)) : std::nullopt;
}

constexpr fs::perms written_by_others = fs::perms::group_write | fs::perms::others_write;
constexpr fs::perms read_by_all = fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read;

void check_closed_to_others(const os::Path& path) {
    std::error_code ignored;
    if ((fs::status(path, ignored).permissions() & written_by_others) != fs::perms::none)
        refuse("others can write to {}. `chmod -R go-w` mends that", path.string());
}

/// An application that names the folder trusts its owner, as it does the owner of its libraries, and nobody else.
std::optional<std::string> read_shipped(const os::Path& file) {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored)) return std::nullopt;
    const std::string folder = file.parent_path().string();
    try {
        for (const os::Path& path : {file.parent_path(), file}) check_closed_to_others(path);
        return os::read_file(file);
    } catch (const Error& error) {
        warn_once(folder, fmt::format("KEEL_SHIPPED_CACHE is not used: {}", error.what()));
        return std::nullopt;
    }
}

void write_shipped(const os::Path& folder, const std::string& key, std::string_view content) {
    const os::Path file = folder / (key + extension);
    std::error_code ignored;
    const bool is_new = !fs::exists(folder, ignored);
    os::make_folder(folder);
    if (is_new) fs::permissions(folder, fs::perms::all & ~written_by_others, ignored);
    check_closed_to_others(folder);
    os::write_file(file, {header(key, content), content});
    fs::permissions(file, read_by_all | fs::perms::owner_write, ignored);
}

}  // namespace

std::string cache_key(const DeviceReport& device, std::string_view options, std::string_view source) {
    return digest(fmt::format("{}\n{}\n{}\n{}\n{} {} {}\n{}\n{}", device.platform, device.name, device.driver,
                              device.version, device.host.avx2, device.host.avx512, device.host.avx512_vnni, options,
                              source));
}

std::optional<std::string> DiskCache::load(const std::string& key) const {
    std::optional<std::string> content;
    if (shipped_.read) content = content_of(key, read_shipped(*shipped_.read / (key + extension)));
    if (!content && directory_) {
        const os::Path file = *directory_ / (key + extension);
        content = content_of(key, os::read_private_file(file));
        if (content) mark_as_used(file);
    }
    if (content && shipped_.filled) write_shipped(*shipped_.filled, key, *content);
    return content;
}

void DiskCache::store(const std::string& key, std::string_view content) const {
    if (shipped_.filled) write_shipped(*shipped_.filled, key, content);
    if (!directory_) return;
    const os::Path file = *directory_ / (key + extension);
    const std::string first_line = header(key, content);
    const std::uintmax_t bytes = first_line.size() + content.size();
    const bool fits = !most_bytes_ || bytes <= *most_bytes_;
    try {
        os::make_private_directory(*directory_);
        os::remove_abandoned_files(*directory_);
        if (fits) os::write_private_file(file, {first_line, content});
        mark_as_used(file);
        if (most_bytes_) shrink(*directory_, *most_bytes_);
    } catch (const Error& error) {
        warn_once(directory_->string(), fmt::format("programs will not be cached: {}", error.what()));
    }
}

}  // namespace keel::ocl
