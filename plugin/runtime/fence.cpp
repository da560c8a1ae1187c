#include "runtime/fence.hpp"

#include <thread>

#include "backends/ocl/ocl_backend.hpp"
#include "base/errors.hpp"
#include "base/os_process.hpp"
#include "base/stopwatch.hpp"

namespace keel {
namespace {

struct PendingUse {
    const void* memory;
    bool writes;
    std::weak_ptr<Fence> fence;
};

// One lock for all tensors gives one order, so no two runs can wait for each other.
std::mutex order_mutex;
std::vector<PendingUse> pending_uses;

void check_not_forked(const Fence& fence) {
    if (fence.was_forked())
        fail("the request was running when this process was forked, and its thread did not come along: make a new one");
}

void check_source(Fence& source, const std::string& name) try {
    if (const std::exception_ptr error = source.wait()) std::rethrow_exception(error);
} catch (const std::exception& error) {
    fail("{} holds no result, since the run that was to write it failed: {}", name, error.what());
}

}  // namespace

void DeviceTensor::check_use(const Backend& user, bool writes) const {
    if (ocl::context_of(backend->opencl_device().get()) != ocl::context_of(user.opencl_device().get()))
        refuse("it is in a context on {}, and is needed in another, on {}", backend->name(), user.name());
    if (writes && is_read_only) refuse("its cl_mem is CL_MEM_READ_ONLY, and cannot be written");
}

std::shared_ptr<Fence> Fence::begin(Run run, std::launch policy) {
    auto fence = std::make_shared<Fence>(std::move(run));
    const std::vector<Use>& uses = fence->run_.uses;
    const std::lock_guard lock(order_mutex);
    std::erase_if(pending_uses, [](const PendingUse& use) {
        const std::shared_ptr<Fence> user = use.fence.lock();
        return !user || user->is_over_;
    });
    for (const Use& use : uses) {
        for (const PendingUse& other : pending_uses) {
            if (other.memory == use.tensor->buffer->identity() && (other.writes || use.writes))
                fence->earlier_.insert(other.fence.lock());
        }
        if (!use.writes && use.tensor->writer) fence->sources_.emplace(use.tensor->writer, use.name);
    }
    fence->enqueued_ = std::async(policy, &Fence::enqueue, fence.get(), policy == std::launch::async || !uses.empty());
    for (const Use& use : uses) {
        pending_uses.push_back({use.tensor->buffer->identity(), use.writes, fence});
        if (use.writes) use.tensor->writer = fence;
    }
    return fence;
}

Fence::Fence(Run run) : run_(std::move(run)), forks_(os::fork_count()) {}

bool Fence::was_forked() const {
    return !is_over_ && os::fork_count() != forks_;
}

void Fence::enqueue(bool needs_marker) try {
    for (const std::shared_ptr<Fence>& earlier : std::exchange(earlier_, {})) {
        if (!earlier || earlier->is_over_) continue;
        check_not_forked(*earlier);
        earlier->enqueued_.wait();
        if (earlier->marker_) run_.queue->run_after(*earlier->marker_);
    }
    // Garbage could give a shape or a loop any size, so a failure that is known stops the run here.
    for (const auto& [source, name] : sources_) {
        if (source->is_over_ || !source->marker_) check_source(*source, name);
    }
    run_.start();
    if (needs_marker) marker_ = run_.queue->submit();
} catch (...) {
    abandon();
}

/// Keeps the exception that is being handled. One from the queue would only follow from it.
void Fence::abandon() {
    error_ = std::current_exception();
    try {
        run_.abandon();
    } catch (const Error&) {
        return;
    }
}

std::exception_ptr Fence::wait() {
    check_not_forked(*this);
    const std::lock_guard lock(finishing_);
    if (is_over_) return error_;
    enqueued_.wait();
    // Its sources end before it on the device, so this is the only call that blocks.
    if (marker_) marker_->wait();
    try {
        for (const auto& [source, name] : sources_) check_source(*source, name);
        if (!error_) run_.finish();
    } catch (...) {
        abandon();
    }
    sources_.clear();
    run_ = {};
    is_over_ = true;
    return error_;
}

bool Fence::is_reached_within(std::chrono::milliseconds timeout) const {
    check_not_forked(*this);
    const Stopwatch waited;
    if (enqueued_.wait_for(timeout) != std::future_status::ready) return false;
    // OpenCL has no wait with a limit.
    while (marker_ && !marker_->is_reached()) {
        if (waited.milliseconds() >= static_cast<double>(timeout.count())) return false;
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
}

}  // namespace keel
