#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>

#include "base/errors.hpp"
#include "base/os_files.hpp"

namespace keel::os {
namespace {

File stream_of(int descriptor, const char* mode) {
    File file(descriptor >= 0 ? fdopen(descriptor, mode) : nullptr, std::fclose);
    if (!file && descriptor >= 0) close(descriptor);
    return file;
}

}  // namespace

File open_file(const Path& path) {
    return {std::fopen(path.c_str(), "rbe"), std::fclose};
}

File create_new_file(const Path& path, Readers readers) {
    const mode_t mode = readers == Readers::owner ? S_IRUSR | S_IWUSR : DEFFILEMODE;
    return stream_of(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), "wb");
}

/// It judges the file that it has opened, since the name may be given to another at any time. A pipe would block.
File open_private_file(const Path& path) {
    File file = stream_of(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC), "rb");
    struct stat status{};
    if (!file || (fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                  (status.st_mode & (S_IRWXG | S_IRWXO)) == 0))
        return file;
    file.reset();
    errno = EACCES;
    return file;
}

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
}

MappedFile::Version MappedFile::current_version() const {
    constexpr std::int64_t nanoseconds = 1'000'000'000;
    struct stat status{};
    if (fstat(fileno(file_.get()), &status) != 0) refuse("{}: cannot read the file: {}", path_.string(), last_error());
    return {status.st_size, status.st_mtim.tv_sec * nanoseconds + status.st_mtim.tv_nsec};
}

MappedFile::MappedFile(const Path& path) : path_(path), file_(open_for_reading(path)), version_(current_version()) {
    size_ = static_cast<std::size_t>(version_.bytes);
    if (size_ == 0) return;
    data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file_.get()), 0);
    if (data_ == MAP_FAILED) refuse("{}: cannot map the file: {}", path.string(), last_error());
}

MappedFile::~MappedFile() {
    if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release_pages() const {
    if (data_ != nullptr) madvise(data_, size_, MADV_DONTNEED);
}

void make_private_directory(const Path& path) {
    std::error_code error;
    const Path parent = path.parent_path();
    if (parent.has_relative_path() && !std::filesystem::exists(parent, error)) make_private_directory(parent);
    if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
        fail("{}: cannot make the folder: {}", path.string(), last_error());
    }
}

bool can_read_and_write(const Path& path) {
    return access(path.c_str(), R_OK | W_OK) == 0;
}

std::optional<Path> user_cache_directory() {
    if (const auto cache = environment("XDG_CACHE_HOME"); cache && cache->starts_with('/')) return Path(*cache);
    if (const auto home = environment("HOME")) return Path(*home) / ".cache";
    return std::nullopt;
}

Path install_prefix() {
    static const int anchor = 0;
    Dl_info info{};
    dladdr(&anchor, &info);
    // For a program, the loader knows only the name that it was started by.
    Path file = info.dli_fname != nullptr ? info.dli_fname : "";
    if (file.filename().string().find(".so") == std::string::npos) file = "/proc/self/exe";
    std::error_code ignored;
    return std::filesystem::canonical(file, ignored).parent_path().parent_path();
}

Path module_path(const std::string& name) {
    return install_prefix() / "lib" / ("lib" + name + ".so");
}

Path helper_path(const std::string& name) {
    return install_prefix() / "libexec" / name;
}

void* load_symbol(const Path& library, const char* name) {
    void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
    if (symbol == nullptr) fail("{}", dlerror());
    return symbol;
}

void* find_symbol_beside(const void* address, const char* name) {
    Dl_info info{};
    void* handle = dladdr(address, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    void* symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
    if (handle != nullptr) dlclose(handle);
    return symbol != nullptr ? symbol : dlsym(RTLD_DEFAULT, name);
}

void* find_system_symbol(const char* library, const char* name) {
    if (void* preloaded = dlsym(RTLD_DEFAULT, name)) return preloaded;
    void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    return handle != nullptr ? dlsym(handle, name) : nullptr;
}

std::optional<std::size_t> available_memory() {
    std::ifstream figures("/proc/meminfo");
    std::size_t kilobytes = 0;
    for (std::string word; figures >> word;) {
        if (word == "MemAvailable:" && figures >> kilobytes) return kilobytes * 1024;
    }
    return std::nullopt;
}

bool standard_error_is_terminal() {
    return isatty(STDERR_FILENO) != 0;
}

}  // namespace keel::os
