#include "backends/ocl/build_pool.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/ocl/opencl.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/ocl/progress.hpp"
#include "base/errors.hpp"
#include "base/workers.hpp"

namespace keel::ocl {
namespace {

constexpr std::size_t most_builders = 8;
constexpr int build_seconds = 600;

// Each process that runs PoCL's compiler first reads its library, which takes as long as this many programs.
constexpr std::size_t builds_worth_a_helper = 4;

// A helper holds some 300 MB.
constexpr std::chrono::seconds idle_time{20};

/// A host may exit with a device open, and no thread may be in a driver while that is torn down.
class OpenPools {
public:
    /// A first thread makes it, so it goes before all that the process had set up by then.
    static void note(BuildPool* pool, bool has_threads) {
        static OpenPools pools;
        if (is_over) return;
        const std::lock_guard lock(pools.mutex_);
        has_threads ? void(pools.all_.insert(pool)) : void(pools.all_.erase(pool));
    }

    ~OpenPools() {
        is_over = true;
        if (!drivers_were_forked()) std::ranges::for_each(all_, &BuildPool::stop);
    }

private:
    static inline std::atomic<bool> is_over = false;
    std::mutex mutex_;
    std::set<BuildPool*> all_;
};

}  // namespace

std::optional<std::string> Builder::ask(const os::Request& request, Urgency urgency) {
    if (!helper_)
        helper_.emplace(os::helper_path("keel-probe"), std::vector<std::string>{device_identity(device_), "build"});
    if (urgency == Urgency::background) helper_->lower_priority();
    std::optional<std::string> answer = helper_->ask(request, build_seconds);
    if (!answer) helper_.reset();
    return answer;
}

/// A simulator's compiler is not safe on several threads.
BuildPool::BuildPool(std::size_t device)
    : device_(device), most_threads_(is_simulated(find_devices()[device]) ? 1 : worker_count(most_builders)) {}

BuildPool::~BuildPool() {
    if (has_had_threads_) OpenPools::note(this, false);
}

void BuildPool::add(std::shared_ptr<Build> build) {
    const std::lock_guard lock(mutex_);
    if (done_ == added_) done_ = added_ = 0;
    ++added_;
    shows_progress_ = build->shows_progress;
    waiting_.push_back(std::move(build));
    add_thread_if_needed();
}

void BuildPool::add_with_thread(std::shared_ptr<Build> build) {
    add(std::move(build));
    const std::lock_guard lock(mutex_);
    if (serving_ < std::min(most_threads_, added_ - done_)) add_thread();
}

void BuildPool::add_thread() {
    if (!std::exchange(has_had_threads_, true)) OpenPools::note(this, true);
    threads_.remove_if(
        [](const auto& thread) { return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    threads_.push_back(std::async(std::launch::async, [this] { serve(); }));
    ++serving_;
}

void BuildPool::add_thread_if_needed() {
    const auto urgent = static_cast<std::size_t>(std::ranges::count(waiting_, Urgency::now, &Build::urgency));
    const std::size_t share = runs_a_linker(find_devices()[device_]) ? builds_worth_a_helper : 1;
    if (serving_ == 0 || (serving_ < most_threads_ && urgent > share * (serving_ - in_background_))) add_thread();
    has_changed_.notify_all();
}

void BuildPool::hurry(Build& build) {
    const std::lock_guard lock(mutex_);
    if (!build.is_done && std::exchange(build.urgency, Urgency::now) != Urgency::now) add_thread_if_needed();
}

void BuildPool::wait(Build& build) {
    if (build.is_done) return;
    const ShownWait shown(build.shows_progress, [this] {
        const std::lock_guard lock(mutex_);
        return fmt::format("building kernels, which later runs find in the cache: {} of {}", done_, added_);
    });
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock, [&] { return build.is_done.load(); });
}

void BuildPool::stop() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    std::erase_if(waiting_, [](const std::shared_ptr<Build>& build) {
        if (build->urgency == Urgency::background) return false;
        build->error = std::make_exception_ptr(Cancelled());
        return build->is_done = true;
    });
    has_changed_.notify_all();
    const bool shows_progress = shows_progress_;
    const std::list<std::future<void>> threads = std::exchange(threads_, {});
    lock.unlock();
    const ShownWait shown(shows_progress, [] { return "finishing kernels for the next run"; });
    for (const std::future<void>& thread : threads) thread.wait();
}

/// Half of the cores are left to the inferences.
std::shared_ptr<Build> BuildPool::take_next() {
    const auto next = std::ranges::max_element(
        waiting_, {}, [](const auto& build) { return std::pair(build->urgency, build->weight); });
    if (next == waiting_.end()) return nullptr;
    if ((*next)->urgency == Urgency::background && !is_stopping_ && 2 * in_background_ >= most_threads_) return nullptr;
    std::shared_ptr<Build> build = std::move(*next);
    waiting_.erase(next);
    return build;
}

void BuildPool::serve() {
    Builder builder(device_);
    std::unique_lock lock(mutex_);
    while (true) {
        std::shared_ptr<Build> build;
        has_changed_.wait_for(lock, idle_time, [&] { return (build = take_next()) || is_stopping_; });
        if (!build) break;
        const Urgency urgency = build->urgency;
        in_background_ += urgency == Urgency::background ? 1 : 0;
        lock.unlock();
        try {
            build->program = std::exchange(build->work, nullptr)(builder, urgency);
        } catch (...) {
            build->error = std::current_exception();
        }
        lock.lock();
        in_background_ -= urgency == Urgency::background ? 1 : 0;
        ++done_;
        build->is_done = true;
        has_changed_.notify_all();
    }
    --serving_;
}

}  // namespace keel::ocl
