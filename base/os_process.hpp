// Keel runs inside other programs. These keep a driver from disturbing that process, and from needing a tidy one.
#pragma once

#include "base/os.hpp"

namespace keel::os {

/// Rises in the child of each fork that comes after the first call. It costs no system call.
unsigned fork_count();

/// A driver's compiler installs signal handlers when it first runs. This puts the host's own back as it ends.
class KeptSignalHandlers {
public:
    KeptSignalHandlers();
    ~KeptSignalHandlers();
    KeptSignalHandlers(const KeptSignalHandlers&) = delete;
    KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;

private:
    struct Actions;
    std::unique_ptr<Actions> before_;
};

/// PoCL waits for the linker that it starts, which fails where the host ignores SIGCHLD. While one of these lives, an
/// ended child stays to be waited for. The last to go ignores the signal again, and reaps what the host left to the
/// system. In any other host it changes nothing.
class WaitableChildren {
public:
    WaitableChildren();
    ~WaitableChildren();
    WaitableChildren(const WaitableChildren&) = delete;
    WaitableChildren& operator=(const WaitableChildren&) = delete;

private:
    bool is_counted_ = false;
};

/// Sets a variable of the environment, which must have had no value, for as long as this lives.
class TemporaryVariable {
public:
    TemporaryVariable(const char* name, const Path& value);
    ~TemporaryVariable();
    TemporaryVariable(const TemporaryVariable&) = delete;
    TemporaryVariable& operator=(const TemporaryVariable&) = delete;

private:
    const char* name_;
};

/// For a program that owns its process: a parent may have left SIGCHLD ignored.
void reset_child_signal();

/// A helper that `run_program` started gives its exit status through this, since the host may reap it first.
int report_exit_status(int status);

/// Whether the folder is writable, or could be made.
bool can_make_directory(const Path& path);

/// A private folder among the temporary files, for the caches of a user whose home takes none.
std::optional<Path> spare_cache_directory();

}  // namespace keel::os
