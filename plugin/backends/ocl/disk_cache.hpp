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

/// Folders of entries that any user may read, which go out with an application.
struct ShippedFolders {
    std::optional<os::Path> read;    ///< it is looked in first, and never written
    std::optional<os::Path> filled;  ///< it gets each entry that is loaded or stored
};

class DiskCache {
public:
    /// With no directory, nothing is kept. With no limit, nothing is evicted.
    explicit DiskCache(std::optional<os::Path> directory, std::optional<std::uintmax_t> most_bytes = std::nullopt,
                       ShippedFolders shipped = {})
        : directory_(std::move(directory)), most_bytes_(most_bytes), shipped_(std::move(shipped)) {}

    bool is_enabled() const { return directory_ || shipped_.read || shipped_.filled; }
    os::Path directory() const { return directory_.value_or(os::Path()); }
    os::Path filled_directory() const { return shipped_.filled.value_or(os::Path()); }

    /// An entry may hold machine code, so one that another user could have written is a miss too.
    std::optional<std::string> load(const std::string& key) const;

    /// Warns once where the folder is unusable, and throws where the one to fill is.
    void store(const std::string& key, std::string_view content) const;

private:
    std::optional<os::Path> directory_;
    std::optional<std::uintmax_t> most_bytes_;
    ShippedFolders shipped_;
};

}  // namespace keel::ocl
