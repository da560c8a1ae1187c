#include "base/os_process.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/os_helper.hpp"
#include "base/text.hpp"

namespace keel::os {
namespace {

using SignalAction = struct sigaction;

constexpr int standard_signals = 32;
constexpr int ended_by_signal = 128;
constexpr int status_descriptor = 3;
constexpr int background_niceness = 5;
// A compiler makes millions of small allocations, and a fifth of its time would go in their page faults.
constexpr const char* for_many_allocations =
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432:glibc.malloc.tcache_count=4096";
constexpr const char* status_variable = "KEEL_STATUS_PIPE";

SignalAction action_of(int signal) {
    SignalAction action{};
    sigaction(signal, nullptr, &action);
    return action;
}

/// The host may install a handler of its own on another thread at any time, and that one must stay.
bool is_from_a_driver(const SignalAction& action) {
    Dl_info info{};
    if (dladdr(reinterpret_cast<void*>(action.sa_handler), &info) == 0 || info.dli_fname == nullptr) return false;
    const std::string library = lower_case(Path(info.dli_fname).filename().string());
    constexpr std::array words = {"llvm", "clang", "opencl", "ocl", "comgr", "igc"};
    return library.starts_with("lib") &&
           std::ranges::any_of(words, [&](const char* word) { return library.find(word) != std::string::npos; });
}

bool discards_children(const SignalAction& action) {
    return action.sa_handler == SIG_IGN || (action.sa_handler == SIG_DFL && (action.sa_flags & SA_NOCLDWAIT) != 0);
}

struct {
    std::mutex mutex;
    std::atomic<int> holders = 0;
    SignalAction hosts_action{};
} waitable;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    return pointers;
}

std::optional<pid_t> spawn(const Path& program, std::vector<std::string> words, int status_pipe, bool stays) {
    words.insert(words.begin(), program.string());
    std::vector<std::string> variables = {fmt::format("{}=1", status_variable)};
    for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
    if (stays && !environment("GLIBC_TUNABLES")) variables.emplace_back(for_many_allocations);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, status_pipe, status_descriptor);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    // Or a helper would hold the host's pipes, ports and locks open.
    std::error_code unlisted;
    for (std::filesystem::directory_iterator file("/proc/self/fd", unlisted), end; !unlisted && file != end;
         file.increment(unlisted)) {
        const auto descriptor = static_cast<int>(parse_integer(file->path().filename().string()).value_or(0));
        if (descriptor > status_descriptor) posix_spawn_file_actions_addclose(&actions, descriptor);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t reset;
    sigemptyset(&reset);
    sigaddset(&reset, SIGCHLD);
    posix_spawnattr_setsigdefault(&attributes, &reset);
    posix_spawnattr_setflags(&attributes,
                             static_cast<short>(POSIX_SPAWN_SETSIGDEF | (stays ? POSIX_SPAWN_SETPGROUP : 0)));

    pid_t child = 0;
    const int error = posix_spawn(&child, words[0].c_str(), &actions, &attributes, pointers_to(words).data(),
                                  pointers_to(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error == 0 ? std::optional(child) : std::nullopt;
}

std::optional<int> wait_for(pid_t child, int status_pipe, int seconds) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
    int status = 0;
    while (std::chrono::steady_clock::now() < deadline) {
        const pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended == child) return WIFEXITED(status) ? WEXITSTATUS(status) : ended_by_signal + WTERMSIG(status);
        if (ended < 0 && errno != EINTR) {
            // The host has reaped it, or ignores its children. A helper that reported nothing has crashed.
            unsigned char reported = 0;
            return read(status_pipe, &reported, 1) == 1 ? reported : ended_by_signal;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return std::nullopt;
}

/// Each text goes after its length, and a list after its count.
void append_size(std::string& message, std::size_t size) {
    message.append(reinterpret_cast<const char*>(&size), sizeof size);
}

bool send_texts(int socket, const std::vector<std::string>& texts) {
    std::string message;
    append_size(message, texts.size());
    for (const std::string& text : texts) {
        append_size(message, text.size());
        message += text;
    }
    for (std::string_view rest = message; !rest.empty();) {
        const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
    }
    return true;
}

bool receive_bytes(int socket, void* place, std::size_t bytes) {
    for (std::size_t done = 0; done < bytes;) {
        const ssize_t got = recv(socket, static_cast<char*>(place) + done, bytes - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        done += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
    }
    return true;
}

std::optional<std::vector<std::string>> receive_texts(int socket) {
    std::size_t size = 0;
    if (!receive_bytes(socket, &size, sizeof size)) return std::nullopt;
    std::vector<std::string> texts(size);
    for (std::string& text : texts) {
        if (!receive_bytes(socket, &size, sizeof size)) return std::nullopt;
        text.resize(size);
        if (!receive_bytes(socket, text.data(), size)) return std::nullopt;
    }
    return texts;
}

/// Anyone can make a name among the temporary files, and a cache holds machine code.
bool is_private_directory(const Path& path) {
    struct stat status{};
    return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 && can_make_directory(path);
}

std::optional<Path> make_spare_cache_directory() {
    for (const Path parent : {environment("TMPDIR").value_or("/tmp"), std::string("/tmp")}) {
        if (!parent.is_absolute()) continue;
        Path usual = parent / fmt::format("keel-cache-{}", geteuid());
        mkdir(usual.c_str(), S_IRWXU);
        if (is_private_directory(usual)) return usual;
        std::string unique = usual.string() + "-XXXXXX";
        if (mkdtemp(unique.data()) != nullptr) return unique;
    }
    return std::nullopt;
}

}  // namespace

unsigned fork_count() {
    static std::atomic<unsigned> count = 0;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
}

struct KeptSignalHandlers::Actions {
    std::array<SignalAction, standard_signals> of{};
};

KeptSignalHandlers::KeptSignalHandlers() : before_(std::make_unique<Actions>()) {
    for (int signal = 1; signal < standard_signals; ++signal) before_->of[signal] = action_of(signal);
}

KeptSignalHandlers::~KeptSignalHandlers() {
    for (int signal = 1; signal < standard_signals; ++signal) {
        const SignalAction now = action_of(signal);
        if (now.sa_handler != before_->of[signal].sa_handler && is_from_a_driver(now))
            sigaction(signal, &before_->of[signal], nullptr);
    }
}

/// `holders` rises before the action changes and falls after, so that the test without the lock misses no holder.
WaitableChildren::WaitableChildren() {
    if (waitable.holders == 0 && !discards_children(action_of(SIGCHLD)) && waitable.holders == 0) return;
    const std::lock_guard lock(waitable.mutex);
    if (waitable.holders == 0 && !discards_children(action_of(SIGCHLD))) return;
    is_counted_ = true;
    if (waitable.holders++ != 0) return;
    waitable.hosts_action = action_of(SIGCHLD);
    reset_child_signal();
}

WaitableChildren::~WaitableChildren() {
    if (!is_counted_) return;
    const std::lock_guard lock(waitable.mutex);
    if (waitable.holders == 1 && action_of(SIGCHLD).sa_handler == SIG_DFL) {
        sigaction(SIGCHLD, &waitable.hosts_action, nullptr);
        while (waitpid(-1, nullptr, WNOHANG) > 0) {
        }
    }
    --waitable.holders;
}

TemporaryVariable::TemporaryVariable(const char* name, const Path& value) : name_(name) {
    setenv(name, value.c_str(), 1);
}

TemporaryVariable::~TemporaryVariable() {
    unsetenv(name_);
}

void reset_child_signal() {
    std::signal(SIGCHLD, SIG_DFL);
}

int report_exit_status(int status) {
    const auto reported = static_cast<unsigned char>(status);
    [[maybe_unused]] const bool is_sent = environment(status_variable) && write(status_descriptor, &reported, 1) == 1;
    return status;
}

std::optional<int> run_program(const Path& program, const std::vector<std::string>& arguments, int seconds) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return std::nullopt;
    const std::optional<pid_t> child = spawn(program, arguments, ends[1], false);
    close(ends[1]);
    const std::optional<int> status = child ? wait_for(*child, ends[0], seconds) : std::nullopt;
    close(ends[0]);
    return status;
}

Helper::Helper(const Path& program, const std::vector<std::string>& arguments) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    process_ = spawn(program, arguments, ends[1], true).value_or(0);
    close(ends[1]);
    socket_ = ends[0];
}

/// A host may reap it, and its number may then go to another. So it gets a signal only while it holds its socket.
Helper::~Helper() {
    if (socket_ < 0) return;
    pollfd other_end{.fd = socket_};
    if (process_ != 0 && poll(&other_end, 1, 0) == 0) kill(process_, SIGKILL);
    close(socket_);
    while (process_ != 0 && waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
    }
}

std::optional<std::string> Helper::ask(const Request& request, int seconds) const {
    const timeval limit{.tv_sec = seconds};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    std::optional<std::vector<std::string>> answer =
        send_texts(socket_, request) ? receive_texts(socket_) : std::nullopt;
    return answer ? std::optional(std::move(answer->at(0))) : std::nullopt;
}

/// Linux keeps a priority for each thread, and only a whole group's reaches all of them.
void Helper::lower_priority() const {
    if (process_ != 0)
        setpriority(PRIO_PGRP, static_cast<id_t>(process_), getpriority(PRIO_PROCESS, 0) + background_niceness);
}

void serve(const std::function<std::optional<std::string>(const Request&)>& answer) {
    // Or the linker would hold the socket open after this process has died.
    fcntl(status_descriptor, F_SETFD, FD_CLOEXEC);
    while (const std::optional<Request> request = receive_texts(status_descriptor)) {
        const std::optional<std::string> given = answer(*request);
        if (!given || !send_texts(status_descriptor, {*given})) return;
    }
}

std::vector<Path> loaded_libraries() {
    std::vector<Path> libraries;
    const auto add = [](dl_phdr_info* library, std::size_t, void* list) {
        static_cast<std::vector<Path>*>(list)->emplace_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(add, &libraries);
    return libraries;
}

bool can_make_directory(const Path& path) {
    struct stat status{};
    Path existing = path.is_absolute() ? path : "." / path;
    while (stat(existing.c_str(), &status) != 0) {
        if (errno != ENOENT || !existing.has_relative_path()) return false;
        existing = existing.parent_path();
    }
    if (!S_ISDIR(status.st_mode) || access(existing.c_str(), W_OK | X_OK) != 0) return false;
    if (existing == path) return true;
    // Root has the right to write anywhere, even where the file system takes no folder.
    std::string trial = (existing / ".keel-XXXXXX").string();
    return mkdtemp(trial.data()) != nullptr && rmdir(trial.c_str()) == 0;
}

std::optional<Path> spare_cache_directory() {
    static const std::optional<Path> folder = make_spare_cache_directory();
    return folder;
}

}  // namespace keel::os
