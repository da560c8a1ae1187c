#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "base/errors.hpp"
#include "base/os_files.hpp"

namespace keel::os {
namespace {

std::optional<int> wait_for(pid_t child, int seconds) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
    int status = 0;
    while (std::chrono::steady_clock::now() < deadline) {
        const pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended == child) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (ended < 0 && errno != EINTR) return std::nullopt;
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return std::nullopt;
}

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

MappedFile::MappedFile(const Path& path) {
    const File file = open_for_reading(path);
    struct stat status{};
    if (fstat(fileno(file.get()), &status) != 0) refuse("{}: cannot read the file: {}", path.string(), last_error());
    size_ = static_cast<std::size_t>(status.st_size);
    if (size_ == 0) return;
    data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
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

std::optional<int> run_program(const Path& program, const std::vector<std::string>& arguments, int seconds) {
    std::vector<std::string> words = {program.string()};
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
    }
    pid_t child = 0;
    const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    return error == 0 ? wait_for(child, seconds) : std::nullopt;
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
