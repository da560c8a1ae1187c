#include "base/input_file.hpp"

#include <cstdio>

#include "base/errors.hpp"
#include "base/os_files.hpp"

namespace keel {

std::string read_input_file(const os::Path& path, std::size_t most_bytes,
                            const std::function<void(std::string_view)>& check_start) {
    constexpr std::size_t chunk_bytes = std::size_t{1} << 16;
    const os::File file = os::open_for_reading(path);
    std::string content;
    const auto read_chunk = [&] {
        const std::size_t before = content.size();
        content.resize(before + chunk_bytes);
        content.resize(before + std::fread(content.data() + before, 1, chunk_bytes, file.get()));
        if (std::ferror(file.get()) != 0) refuse("cannot read the file: {}", os::last_error());
    };
    const auto check_size = [&](std::uintmax_t bytes) {
        if (bytes > most_bytes) refuse("it is larger than the {} MiB that Keel reads of such a file", most_bytes >> 20);
    };
    in_context([&] { return path.string(); },
               [&] {
                   read_chunk();
                   check_start(content);
                   // A pipe has no size.
                   std::error_code has_no_size;
                   if (const std::uintmax_t size = std::filesystem::file_size(path, has_no_size); !has_no_size) {
                       check_size(size);
                       content.reserve(size + chunk_bytes);
                   }
                   while (std::feof(file.get()) == 0) {
                       read_chunk();
                       check_size(content.size());
                   }
               });
    return content;
}

}  // namespace keel
