// Reads a file that a user named, which may be the wrong one, huge, or a stream with no end.
#pragma once

#include <functional>

#include "base/os.hpp"

namespace keel {

/// `check_start` sees the first 64 KiB before the rest is read, and may refuse them. Every error names the file.
std::string read_input_file(const os::Path& path, std::size_t most_bytes,
                            const std::function<void(std::string_view)>& check_start);

}  // namespace keel
