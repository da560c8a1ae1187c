// A host's plugin is an entry that any release can load, and a module for each release.
#pragma once

#include "base/os.hpp"

namespace keel::host_modules {

/// The prefix into which `keel build-host` installs the modules for this build of Keel.
std::optional<os::Path> user_prefix();

/// Whether the user has named that prefix, and so trusts it. In the cache, only a private file counts.
bool is_shared();

/// Those that exist for a release of "ggml" or "openvino": the user's, and then the one that came with Keel.
std::vector<os::Path> find(std::string_view host, std::string_view release);

}  // namespace keel::host_modules
