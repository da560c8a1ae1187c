// Program binaries and probe results on disk. The cache is disposable: a damaged entry is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os.hpp"
#include "kernel_selector/device_facts.hpp"

namespace keel::ocl {

/// A digest of all that decides what a source compiles to: the source, the options, the device and the driver.
std::string cache_key(const DeviceReport& device, std::string_view options, std::string_view source);

class DiskCache {
public:
    /// With no directory, nothing is kept. With no limit, nothing is evicted.
    explicit DiskCache(std::optional<os::Path> directory, std::optional<std::uintmax_t> most_bytes = std::nullopt)
        : directory_(std::move(directory)), most_bytes_(most_bytes) {}

    bool is_enabled() const { return directory_.has_value(); }
    os::Path directory() const { return directory_.value_or(os::Path()); }

    /// An entry may hold machine code, so one that another user could have written is a miss too.
    std::optional<std::string> load(const std::string& key) const;

    /// Warns once where the folder is unusable.
    void store(const std::string& key, std::string_view content) const;

private:
    std::optional<os::Path> directory_;
    std::optional<std::uintmax_t> most_bytes_;
};

}  // namespace keel::ocl
