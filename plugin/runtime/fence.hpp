// A run that has begun, and its order among the runs that use the same device tensors.
#pragma once

#include <chrono>
#include <future>
#include <mutex>
#include <set>

#include "backends/backend.hpp"

namespace keel {

class Fence;

/// A buffer that outlives the runs that use it.
struct DeviceTensor {
    /// Refuses a backend of another context, and a write to a buffer that takes none.
    void check_use(const Backend& user, bool writes) const;

    std::shared_ptr<Backend> backend;
    std::unique_ptr<Buffer> buffer;
    bool is_read_only = false;
    std::shared_ptr<Fence> writer;  ///< the last run that was to write it. Only Fence uses this

    std::mutex copying;
    std::unique_ptr<Queue> queue;  ///< for copies, made at the first
};

/// A run and its queue must live until the fence has been waited for. Any thread may wait.
class Fence {
public:
    struct Use {
        DeviceTensor* tensor = nullptr;
        bool writes = false;
        std::string name;  ///< for an error, such as "input 'x'"
    };

    struct Run {
        Queue* queue = nullptr;
        std::function<void()> start;    ///< enqueues
        std::function<void()> finish;   ///< waits, and makes the results count
        std::function<void()> abandon;  ///< only waits
        std::vector<Use> uses;
    };

    /// The run comes after each earlier one that writes what it uses, or uses what it writes. It is enqueued on a
    /// thread of its own, or with `std::launch::deferred` by the first that waits.
    static std::shared_ptr<Fence> begin(Run run, std::launch policy);

    explicit Fence(Run run);

    /// Finishes the run, and gives its error. It has failed too if the writer of a tensor that it reads has.
    std::exception_ptr wait();

    /// Whether `wait` would no longer block, by the end of the timeout.
    bool is_reached_within(std::chrono::milliseconds timeout) const;

    /// In a forked process the run has no thread, and neither it nor its fence may be destroyed.
    bool was_forked() const;

private:
    void enqueue(bool needs_marker);
    void abandon();

    Run run_;
    unsigned forks_;
    std::set<std::shared_ptr<Fence>> earlier_;
    std::map<std::shared_ptr<Fence>, std::string> sources_;  ///< writers of what it reads, with the use's name

    std::shared_future<void> enqueued_;
    std::shared_ptr<Marker> marker_;  ///< null where nothing is left on the device once it is enqueued

    std::mutex finishing_;
    std::exception_ptr error_;
    std::atomic<bool> is_over_ = false;
};

}  // namespace keel
