// Every call to the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace keel::os {

using Path = std::filesystem::path;

/// A whole file, mapped for reading.
class MappedFile {
public:
    explicit MappedFile(const Path& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_), size_}; }

    const Path& path() const { return path_; }

    /// Gives the resident pages back. They are read again from the file if they are touched.
    void release_pages() const;

    /// Refuses a file that was written to since it was mapped: its pages would hold other bytes, or be gone.
    void check_unchanged() const;

private:
    struct Version {
        std::int64_t bytes = 0;
        std::int64_t written = 0;
        bool operator==(const Version&) const = default;
    };
    Version current_version() const;

    void* data_ = nullptr;
    std::size_t size_ = 0;
    Path path_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
    Version version_;
};

/// Aligned for any vector, and on huge pages where it is large. Throws where there is no memory.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

std::string read_file(const Path& path);

/// The file appears whole or not at all.
void write_file(const Path& path, const std::vector<std::string_view>& parts);

/// Makes a folder that only its owner can enter, with any missing parents.
void make_private_directory(const Path& path);

bool can_read_and_write(const Path& path);
std::optional<std::string> environment(const char* name);
std::optional<Path> user_cache_directory();

/// The folder that holds `bin`, `lib` and `libexec`, found from the file that this code was loaded from.
Path install_prefix();
Path module_path(const std::string& name);
Path helper_path(const std::string& name);

/// Runs a program with its output discarded. Nothing, if it could not start or ran out of time.
/// A program that a signal ended gives 128 plus the signal's number.
std::optional<int> run_program(const Path& program, const std::vector<std::string>& arguments, int seconds);

/// Loads a library for good, and gives the address of one of its symbols.
void* load_symbol(const Path& library, const char* name);

/// A symbol as the library that holds `address` sees it, even where that was loaded in a scope of its own. Or null.
void* find_symbol_beside(const void* address, const char* name);

/// A symbol as a program that links to this library of the system's would see it: a preloaded one comes first. Or null.
void* find_system_symbol(const char* library, const char* name);

/// What the machine could still give without swapping.
std::optional<std::size_t> available_memory();

bool standard_error_is_terminal();

struct CpuFeatures {
    bool avx2 = false;
    bool avx512 = false;
    bool avx512_vnni = false;
    bool avx512_bf16 = false;
    bool avx_vnni = false;
};
CpuFeatures cpu_features();

}  // namespace keel::os
