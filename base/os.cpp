// What the standard library can do on every system. os_posix.cpp and os_windows.cpp have the rest.
#include "base/os.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/errors.hpp"
#include "base/os_files.hpp"
#include "base/os_private.hpp"
#include "base/os_staging.hpp"

namespace keel::os {
namespace {

std::optional<std::string> read_start(const File& file, std::size_t most_bytes) {
    std::string content;
    std::string chunk(std::min(most_bytes, std::size_t{1} << 16), '\0');
    while (content.size() < most_bytes && std::feof(file.get()) == 0) {
        const std::size_t wanted = std::min(chunk.size(), most_bytes - content.size());
        content.append(chunk, 0, std::fread(chunk.data(), 1, wanted, file.get()));
        if (std::ferror(file.get()) != 0) return std::nullopt;
    }
    return content;
}

void write_whole(const Path& path, const std::vector<std::string_view>& parts, Readers readers) {
    const Path temporary = temporary_name(path);
    File file = create_new_file(temporary, readers);
    bool written = file != nullptr;
    for (const std::string_view part : parts) {
        written = written && (part.empty() || std::fwrite(part.data(), part.size(), 1, file.get()) == 1);
    }
    std::error_code error;
    if (written && std::fclose(file.release()) == 0) {
        std::filesystem::rename(temporary, path, error);
        if (!error) return;
    }
    const std::string cause = error ? error.message() : last_error();
    file.reset();
    std::filesystem::remove(temporary, error);
    fail("{}: cannot write the file: {}", path.string(), cause);
}

}  // namespace

std::string last_error() {
    return std::generic_category().message(errno);
}

File open_for_reading(const Path& path) {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) refuse("{}: this is a folder, not a file", path.string());
    File file = open_file(path);
    if (!file) refuse("{}: cannot open the file: {}", path.string(), last_error());
    return file;
}

void MappedFile::check_unchanged() const {
    if (current_version() != version_)
        refuse("{}: the file has changed since the model was read: read the model again", path_.string());
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    constexpr std::size_t widest_vector = 128;
    const std::align_val_t alignment{bytes >= huge_page ? huge_page : widest_vector};
    void* memory = ::operator new(bytes, alignment, std::nothrow);
    if (memory == nullptr) throw NoMemory(fmt::format("cannot allocate {} bytes", bytes));
    if (bytes >= huge_page) ask_for_huge_pages(memory, bytes / huge_page * huge_page);
    return {static_cast<std::byte*>(memory), [alignment](std::byte* freed) { ::operator delete(freed, alignment); }};
}

std::string read_file(const Path& path) {
    const File file = open_for_reading(path);
    std::optional<std::string> content = read_start(file, SIZE_MAX);
    if (!content) refuse("{}: cannot read the file: {}", path.string(), last_error());
    return std::move(*content);
}

std::optional<std::string> read_private_file(const Path& path, std::size_t most_bytes) {
    const File file = open_private_file(path);
    return file ? read_start(file, most_bytes) : std::nullopt;
}

void write_file(const Path& path, const std::vector<std::string_view>& parts) {
    write_whole(path, parts, Readers::as_usual);
}

void write_private_file(const Path& path, const std::vector<std::string_view>& parts) {
    write_whole(path, parts, Readers::owner);
    if (open_private_file(path) || errno != EACCES) return;
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    fail("{}: the file system does not keep the file private", path.string());
}

std::optional<std::string> environment(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

CpuFeatures cpu_features() {
    CpuFeatures features;
#if defined(__x86_64__)
    features.avx2 = __builtin_cpu_supports("avx2");
    features.avx512 = __builtin_cpu_supports("avx512bw");
    features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
    features.avx512_bf16 = features.avx512 && __builtin_cpu_supports("avx512bf16");
    // Older compilers have no name for it.
    constexpr unsigned avx_vnni_bit = 1U << 4;
    unsigned flags = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 1, &flags, &unused, &unused, &unused);
    features.avx_vnni = features.avx2 && (flags & avx_vnni_bit) != 0;
#endif
    return features;
}

}  // namespace keel::os
