// Windows has no fork and no SIGCHLD, and a process's exit status goes to whoever holds its handle.
#include "base/os_process.hpp"

#include <cstdlib>

#include "base/os_helper.hpp"

namespace keel::os {

unsigned fork_count() {
    return 0;
}

struct KeptSignalHandlers::Actions {};
KeptSignalHandlers::KeptSignalHandlers() = default;
KeptSignalHandlers::~KeptSignalHandlers() = default;

WaitableChildren::WaitableChildren() = default;
WaitableChildren::~WaitableChildren() = default;

TemporaryVariable::TemporaryVariable(const char* name, const Path& value) : name_(name) {
    _wputenv_s(Path(name).c_str(), value.c_str());
}

TemporaryVariable::~TemporaryVariable() {
    _putenv_s(name_, "");
}

void reset_child_signal() {}

int report_exit_status(int status) {
    return status;
}

/// No helper starts here, so a process builds its own programs.
Helper::Helper(const Path& /*program*/, const std::vector<std::string>& /*arguments*/) {}
Helper::~Helper() = default;
void Helper::lower_priority() const {}

std::optional<std::string> Helper::ask(const Request& /*request*/, int /*seconds*/) const {
    return std::nullopt;
}

void serve(const std::function<std::optional<std::string>(const Request&)>& /*answer*/) {}

std::vector<Path> loaded_libraries() {
    return {};
}

/// Only making a file would tell what the folder's access list allows.
bool can_make_directory(const Path& path) {
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) return std::filesystem::is_directory(path, ignored);
    return path.has_relative_path() && can_make_directory(path.parent_path());
}

/// The temporary folder is the user's own.
std::optional<Path> spare_cache_directory() {
    std::error_code error;
    const Path folder = std::filesystem::temp_directory_path(error);
    return error ? std::nullopt : std::optional(folder / "keel-cache");
}

}  // namespace keel::os
