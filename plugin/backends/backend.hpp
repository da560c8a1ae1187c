// What the runtime needs of a device. OpenCL, the fallback and oneDNN each give it.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "keel/error.hpp"
#include "kernel_selector/selector.hpp"

namespace keel {
namespace ocl {
class Device;
}

class Buffer {
public:
    explicit Buffer(std::size_t size) : size_(size) {}
    virtual ~Buffer() = default;
    std::size_t size() const { return size_; }

    /// The host memory that the buffer lives in, where it does. A map of the buffer brings it up to date.
    virtual std::shared_ptr<std::byte> host_memory() const { return nullptr; }

    /// Equal for buffers that may share memory, such as two that wrap one cl_mem.
    virtual const void* identity() const { return this; }

    /// No other buffer ever has it, unlike its address.
    const std::uint64_t serial = next_serial();

private:
    /// Not inline, or a host's module would count for itself.
    static std::uint64_t next_serial();

    std::size_t size_;
};

/// A little more than `bytes`, so that a buffer which grows with each token is seldom allocated again.
inline std::size_t with_headroom(std::size_t bytes) {
    constexpr std::size_t least_step = 4096;
    const std::size_t step = std::max(least_step, std::bit_floor(bytes) / 8);
    return (bytes + step - 1) / step * step;
}

enum class Access { read, update, overwrite };

/// Launches that a queue has run, and can run again.
class Recording {
public:
    virtual ~Recording() = default;
    virtual void replay() = 0;
};

/// A point in a queue's work. Any thread may use it. Work that failed has been reached too: `Queue::finish` tells.
class Marker {
public:
    virtual ~Marker() = default;
    virtual bool is_reached() const = 0;
    virtual void wait() const = 0;
};

/// Work in order, for one thread at a time. Host memory given to it must stay valid until `finish`.
class Queue {
public:
    virtual ~Queue() = default;
    virtual void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) = 0;
    virtual void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) = 0;
    virtual void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) = 0;
    virtual void copy(Buffer& from, Buffer& to, std::size_t bytes) = 0;

    /// Waits for the work so far. The buffer returns to the device when the pointer is dropped.
    virtual std::shared_ptr<std::byte> map(Buffer& buffer, Access access) = 0;

    /// The same for `bytes` from `offset` on, so that a device with memory of its own moves no more than those.
    virtual std::shared_ptr<std::byte> map_part(Buffer& buffer, Access access, std::size_t offset,
                                                std::size_t /*bytes*/) {
        std::shared_ptr<std::byte> whole = map(buffer, access == Access::read ? access : Access::update);
        std::byte* const part = whole.get() + offset;
        return {std::move(whole), part};
    }

    /// A copy between two ranges, which must not overlap.
    virtual void copy_part(Buffer& from, std::size_t from_offset, Buffer& to, std::size_t to_offset,
                           std::size_t bytes) {
        const std::shared_ptr<std::byte> source = map_part(from, Access::read, from_offset, bytes);
        std::copy_n(source.get(), bytes, map_part(to, Access::overwrite, to_offset, bytes).get());
    }

    /// Lets the device start on the work so far.
    virtual void flush() {}

    /// Waits for all work, and gives the first step that met an index outside its axis.
    virtual std::optional<int> finish() = 0;

    /// Sends the work so far to the device, and marks its end. Once that is reached, `finish` does not block.
    /// Null where the queue does its work as it is given.
    virtual std::shared_ptr<Marker> submit() { return nullptr; }

    /// Later work waits, on the device, for a marker of another queue in the same context.
    virtual void run_after(const Marker& /*marker*/) {}

    /// The launches before the last `finish`, on the same buffers, and without any transfer. Null where the queue has
    /// no quicker way to enqueue them again than the tasks have.
    virtual std::unique_ptr<Recording> last_work() { return nullptr; }

    /// Milliseconds for each step, summed until the caller clears them. Only a profiling queue has the device's.
    std::map<int, double> step_times;

    /// Any thread may set it, and the executor checks it between steps.
    std::atomic<bool> is_cancelled = false;
    void check_cancelled() const {
        if (is_cancelled) throw Cancelled();
    }

    /// OpenCL cannot take work back, so a queue that may be cancelled lets the host run only a little ahead.
    bool is_paced = false;
};

struct Bindings {
    std::vector<Buffer*> inputs;
    Buffer* weights = nullptr;
    Buffer* output = nullptr;
    Buffer* tallies = nullptr;  ///< for an op that is audited
    int step = 0;               ///< negative for work that is no step, and so is neither timed nor recorded
};

/// What runs an op, and why the others do not.
struct Choice {
    std::string device;
    std::string kernel;
    Arithmetic arithmetic;
    std::vector<Rejection> rejected;
    std::string tuning = "default";  ///< Selection::source
};

/// An op that is ready to run.
class Task {
public:
    explicit Task(Choice made) : choice(std::move(made)) {}
    virtual ~Task() = default;
    virtual void run(Queue& queue, const Bindings& bindings) = 0;

    /// The generated OpenCL C, where there is any.
    virtual std::string source() const { return {}; }

    /// Whether it keeps nothing from a run, so that all steps with an equal op may share it.
    virtual bool is_shareable() const { return false; }

    /// Takes the place of `before` as a step of the recording, where it can.
    virtual bool amend(Recording& /*recording*/, int /*step*/, const Task& /*before*/) const { return false; }

    Choice choice;
};

/// Whether the programs for other lengths are built before those lengths come, and whether the first result waits for
/// all of them.
enum class BuildAhead { no, background, all };

class Backend {
public:
    virtual ~Backend() = default;
    virtual std::string name() const = 0;
    virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
    virtual std::unique_ptr<Queue> create_queue(bool profiling) = 0;

    /// A buffer that is the caller's own memory, which starts on 64 bytes. Null where the device would keep a copy.
    virtual std::unique_ptr<Buffer> wrap(std::byte* /*memory*/, std::size_t /*bytes*/) { return nullptr; }

    /// Takes a variant in `forced` wherever it is right, and the fallback where nothing else is.
    virtual std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) = 0;

    /// Like `prepare`, but where that would wait for the compiler it starts the builds and gives null.
    /// With `lengths_vary`, the same op will come with other counts of rows or queries.
    virtual std::unique_ptr<Task> try_prepare(const KernelDesc& op, const std::vector<std::string>& forced,
                                              bool /*lengths_vary*/) {
        return prepare(op, forced);
    }

    /// Waits for the programs without which another length would stall.
    virtual void finish_other_lengths(const Queue& /*queue*/) {}

    /// A task for the launches that pack weights. It is null where the host should pack them.
    virtual std::unique_ptr<Task> prepare_packing(const KernelPlan& /*plan*/) { return nullptr; }

    /// The open device that its buffers belong to. Null where they are plain host memory.
    virtual std::shared_ptr<ocl::Device> opencl_device() const { return nullptr; }

    virtual std::size_t largest_buffer() const { return SIZE_MAX; }

    /// The programs built from source so far. A load from the cache does not count.
    virtual int programs_built() const { return 0; }

    /// Whether its fully connected ops gain from a norm, a gate or several matrices inside them.
    virtual bool joins_matmuls() const { return true; }

    /// Whether it gains from keeping a tensor in 16 bits, where the contract's `store` allows that.
    virtual bool keeps_halves() const { return false; }
};

}  // namespace keel
