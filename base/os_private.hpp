// Files that only their user can have written.
#pragma once

#include "base/os.hpp"

namespace keel::os {

/// Like `write_file`. Also throws where the file system would not keep the file private.
void write_private_file(const Path& path, const std::vector<std::string_view>& parts);

/// At most `most_bytes` from its start. Nothing for a link, another user's file, or one that others may use.
std::optional<std::string> read_private_file(const Path& path, std::size_t most_bytes = SIZE_MAX);

}  // namespace keel::os
