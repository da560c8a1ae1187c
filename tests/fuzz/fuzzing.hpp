// What the fuzz targets share. A reader may throw InputError, and whatever else leaves it is a finding.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/os.hpp"
#include "keel/error.hpp"

namespace keel::fuzz {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
    return {reinterpret_cast<const char*>(data), size};
}

/// What a custom mutator returns: the size of its new input, or 0 where that does not fit.
inline std::size_t hand_over(const std::string& input, std::uint8_t* data, std::size_t most) {
    if (input.size() > most) return 0;
    std::ranges::copy(input, data);
    return input.size();
}

/// A folder of this process, since the readers take paths.
const os::Path& scratch_folder();

/// Private to its user, as an entry of the program cache has to be.
inline os::Path scratch_file(const std::string& name, std::string_view content) {
    os::Path path = scratch_folder() / name;
    // Some file systems flush a file that is written over.
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << content;
    std::filesystem::permissions(path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
    return path;
}

inline void expect(bool holds, const char* promise) {
    if (holds) return;
    std::fprintf(stderr, "this does not hold: %s\n", promise);
    std::abort();
}

/// Whether `read` took its input. A refusal has to name the file.
template <typename Read>
bool is_accepted(const Read& read) {
    try {
        read();
        return true;
    } catch (const InputError& error) {
        expect(std::string_view(error.what()).starts_with(scratch_folder().string()), "a refusal names its file");
        return false;
    }
}

}  // namespace keel::fuzz
