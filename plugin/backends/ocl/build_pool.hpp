// The threads that build a device's programs. PoCL compiles one thing at a time in a process, so there each thread
// hands its work to a helper process of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <list>
#include <mutex>

#include "base/os_helper.hpp"

namespace keel::ocl {

struct Program;

/// Nobody waits for a build in the background, so it yields to all others, and to the inferences that run meanwhile.
enum class Urgency { background, now };

/// A thread's way to its helper, which starts at the first request.
class Builder {
public:
    explicit Builder(std::size_t device) : device_(device) {}

    /// Nothing where the helper could not do it.
    std::optional<std::string> ask(const os::Request& request, Urgency urgency);

private:
    std::size_t device_;
    std::optional<os::Helper> helper_;
};

struct Build {
    std::function<std::shared_ptr<const Program>(Builder&, Urgency)> work;
    std::size_t weight = 0;  ///< the heaviest start first, so that the threads end together
    bool shows_progress = false;

    Urgency urgency = Urgency::now;  ///< the pool's, once it is added
    std::atomic<bool> is_done = false;
    std::shared_ptr<const Program> program;  ///< these two are for after `is_done`
    std::exception_ptr error;
};

class BuildPool {
public:
    explicit BuildPool(std::size_t device);
    ~BuildPool();

    void add(std::shared_ptr<Build> build);

    /// The same on a thread of its own, where the machine has room for another.
    void add_with_thread(std::shared_ptr<Build> build);
    std::size_t most_threads() const { return most_threads_; }

    void hurry(Build& build);
    void wait(Build& build);

    /// Finishes the builds in the background, or no short run would ever get them into the cache. Drops the others.
    /// It comes before the destructor.
    void stop();
    bool is_stopping() const { return is_stopping_; }

private:
    std::shared_ptr<Build> take_next();
    void add_thread();
    void add_thread_if_needed();
    void serve();

    const std::size_t device_;
    const std::size_t most_threads_;
    std::mutex mutex_;
    std::condition_variable has_changed_;
    std::list<std::shared_ptr<Build>> waiting_;
    std::list<std::future<void>> threads_;
    std::size_t serving_ = 0;
    std::size_t in_background_ = 0;
    std::size_t added_ = 0;  ///< this and the next count from when there last was nothing to do
    std::size_t done_ = 0;
    bool shows_progress_ = false;
    bool has_had_threads_ = false;
    std::atomic<bool> is_stopping_ = false;
};

}  // namespace keel::ocl
