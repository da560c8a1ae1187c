#include "api/host_modules.hpp"

#include <fmt/core.h>

#include "base/os_private.hpp"
#include "base/text.hpp"
#include "interface_digest.hpp"

namespace keel::host_modules {
namespace {

constexpr const char* folder_variable = "KEEL_HOSTS_DIR";

/// Others may be able to write to the cache, or it may be another user's under sudo.
bool is_trusted(const os::Path& module) {
    if (is_shared() || os::read_private_file(module, 0)) return true;
    warn_once(module.string(),
              fmt::format("{} is not loaded, since it is not this user's alone. KEEL_HOSTS_DIR names a folder to share",
                          module.string()));
    return false;
}

}  // namespace

bool is_shared() {
    return os::environment(folder_variable).has_value();
}

std::optional<os::Path> user_prefix() {
    if (const auto folder = os::environment(folder_variable)) return os::Path(*folder) / KEEL_INTERFACE_DIGEST;
    if (const auto cache = os::user_cache_directory()) return *cache / "keel" / "hosts" / KEEL_INTERFACE_DIGEST;
    return std::nullopt;
}

std::vector<os::Path> find(std::string_view host, std::string_view release) {
    const os::Path installed = os::module_path(fmt::format("keel_{}-{}", host, release));
    std::vector<os::Path> paths;
    std::error_code ignored;
    if (const auto prefix = user_prefix()) {
        const os::Path own = *prefix / "lib" / installed.filename();
        if (std::filesystem::exists(own, ignored) && is_trusted(own)) paths.push_back(own);
    }
    if (std::filesystem::exists(installed, ignored)) paths.push_back(installed);
    return paths;
}

}  // namespace keel::host_modules
