#include "api/host_modules.hpp"

#include <fmt/core.h>

#include "interface_digest.hpp"

namespace keel::host_modules {

std::optional<os::Path> user_prefix() {
    if (const auto folder = os::environment("KEEL_HOSTS_DIR")) return os::Path(*folder) / KEEL_INTERFACE_DIGEST;
    if (const auto cache = os::user_cache_directory()) return *cache / "keel" / "hosts" / KEEL_INTERFACE_DIGEST;
    return std::nullopt;
}

std::vector<os::Path> find(std::string_view host, std::string_view release) {
    const os::Path installed = os::module_path(fmt::format("keel_{}-{}", host, release));
    std::vector<os::Path> paths;
    if (const auto prefix = user_prefix()) paths.push_back(*prefix / "lib" / installed.filename());
    paths.push_back(installed);
    std::error_code ignored;
    std::erase_if(paths, [&](const os::Path& path) { return !std::filesystem::exists(path, ignored); });
    return paths;
}

}  // namespace keel::host_modules
