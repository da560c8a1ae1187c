// JSON files that users write.
#pragma once

#include <nlohmann/json.hpp>

#include "base/os.hpp"

namespace keel {

/// Takes a byte-order mark and comments. Refuses deep nesting, and a repeated key, which would silently drop a value.
nlohmann::json read_json_file(const os::Path& path, std::size_t most_bytes);

}  // namespace keel
