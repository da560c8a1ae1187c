// Preloaded into a process, this stops it half way through a write to a file. The driver's own files are left alone.
//
//   DISK_SPY_PATH   a pattern for the whole path of such a file
//   DISK_SPY_KILLS  the process is killed, where otherwise the disk is full
#include <dlfcn.h>
#include <fnmatch.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

bool is_watched(std::FILE* file) {
    const char* pattern = std::getenv("DISK_SPY_PATH");
    std::array<char, PATH_MAX> path{};
    const std::string link = "/proc/self/fd/" + std::to_string(fileno(file));
    return pattern != nullptr && readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
           fnmatch(pattern, path.data(), 0) == 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] size_t fwrite(const void* data, size_t size, size_t count, std::FILE* file) {
    static const auto real = reinterpret_cast<decltype(&fwrite)>(dlsym(RTLD_NEXT, "fwrite"));
    if (!is_watched(file)) return real(data, size, count, file);
    real(data, 1, size * count / 2, file);
    std::fflush(file);
    if (std::getenv("DISK_SPY_KILLS") != nullptr) std::raise(SIGKILL);
    errno = ENOSPC;
    return count / 2;
}
