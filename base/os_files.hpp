// What os.cpp and the file of each system give one another.
#pragma once

#include <cstdio>

#include "base/os.hpp"

namespace keel::os {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

enum class Readers { as_usual, owner };

/// These open in binary, and closed to child processes. They give null, with errno set, where they fail.
File open_file(const Path& path);
File create_new_file(const Path& path, Readers readers);
File open_private_file(const Path& path);

void ask_for_huge_pages(void* memory, std::size_t bytes);

std::string last_error();
File open_for_reading(const Path& path);

}  // namespace keel::os
