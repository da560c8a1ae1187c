#include "backends/ocl/queue.hpp"

#include <cstring>
#include <limits>
#include <utility>

#include "backends/ocl/images.hpp"
#include "backends/ocl/recording.hpp"
#include "base/errors.hpp"

namespace keel::ocl {
namespace {

constexpr cl_int no_fault = std::numeric_limits<cl_int>::max();

// Some tens of milliseconds on a CPU's core or a small GPU's unit, and more than a decoding step of most models.
constexpr double batch_operations_per_unit = 0x1p31;

const SharedBuffer& handle_of(const Buffer& buffer) {
    return static_cast<const ClBuffer&>(buffer).handle;
}

cl::CommandQueue create_queue(const Device& device, bool profiling) {
    check_not_forked();
    cl_int status = CL_SUCCESS;
    cl::CommandQueue queue(device.context, device.handle, profiling ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    device.check(status, "create a queue");
    return queue;
}

}  // namespace

ClBuffer::ClBuffer(const Device& device, std::size_t bytes, std::shared_ptr<std::byte> given)
    : Buffer(bytes), memory_(std::move(given)) {
    check_not_forked();
    cl_int status = CL_SUCCESS;
    // OpenCL has no empty buffer.
    bytes = std::max<std::size_t>(bytes, 1);
    // A CPU runtime's own memory is on small pages, whose misses slow a stream of weights.
    if (!memory_ && is_real_cpu(find_devices()[device.index])) memory_ = os::allocate(bytes);
    auto memory = std::make_unique<std::shared_ptr<std::byte>>(memory_);
    cl::Buffer made(device.context, CL_MEM_READ_WRITE | (*memory ? CL_MEM_USE_HOST_PTR : 0), bytes, memory->get(),
                    &status);
    if (status != CL_SUCCESS) device.check(status, fmt::format("allocate {} bytes", bytes));
    if (*memory) {
        using Owner = std::shared_ptr<std::byte>;
        const auto release = [](cl_mem, void* owner) { delete static_cast<Owner*>(owner); };
        Owner* const owner = memory.release();
        status = made.setDestructorCallback(release, owner);
        if (status != CL_SUCCESS) memory.reset(owner);
        device.check(status, "hand memory to the device");
    }
    handle = std::make_shared<const Owned<cl::Buffer>>(std::move(made));
}

ClBuffer::ClBuffer(const Device& device, cl_mem given, std::size_t bytes, bool& is_read_only) : Buffer(bytes) {
    check_not_forked();
    if (given == nullptr) refuse("the cl_mem is null");
    const auto ask = [&]<typename Value>(cl_mem_info name, Value answer) {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles
        device.check(clGetMemObjectInfo(given, name, sizeof answer, static_cast<void*>(&answer), nullptr),
                     "inspect the application's buffer");
        return answer;
    };
    if (ask(CL_MEM_CONTEXT, cl_context{}) != device.context()) refuse("the cl_mem belongs to another cl_context");
    if (ask(CL_MEM_TYPE, cl_mem_object_type{}) != CL_MEM_OBJECT_BUFFER) refuse("the cl_mem is not a buffer");
    if (const std::size_t size = ask(CL_MEM_SIZE, std::size_t{}); size < bytes)
        refuse("the cl_mem has {} bytes, and the tensor needs {}", size, bytes);
    const cl_mem_flags flags = ask(CL_MEM_FLAGS, cl_mem_flags{});
    if ((flags & CL_MEM_WRITE_ONLY) != 0) refuse("the cl_mem is CL_MEM_WRITE_ONLY, and kernels read outputs too");
    if ((flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY)) != 0)
        refuse("the cl_mem has a CL_MEM_HOST_ flag that limits access, and copies and the fallback need all of it");
    // A CPU runtime uses the memory in place, and kernels may load whole vectors from its start.
    constexpr std::uintptr_t vector_bytes = 64;
    if (is_real_cpu(find_devices()[device.index]) && ask(CL_MEM_HOST_PTR, std::uintptr_t{}) % vector_bytes != 0)
        refuse("the cl_mem uses host memory that is not aligned to {} bytes", vector_bytes);
    is_read_only = (flags & CL_MEM_READ_ONLY) != 0;
    parent_ = ask(CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem{});
    device.check(clRetainMemObject(given), "retain the application's buffer");
    handle = std::make_shared<const Owned<cl::Buffer>>(cl::Buffer(given));
}

const SharedBuffer& ClBuffer::image(const Device& device, std::size_t most_pixels) const {
    const std::lock_guard lock(image_mutex_);
    if (image_) return image_;
    cl_int status = CL_SUCCESS;
    cl::Buffer made = word_image(device.context, *handle, std::min(size() / sizeof(cl_uint4), most_pixels), status);
    device.check(status, "make an image of the weights");
    return image_ = std::make_shared<const Owned<cl::Buffer>>(std::move(made));
}

cl_int ClMarker::state() const {
    cl_int state = CL_COMPLETE;
    const cl_int status = event.getInfo(CL_EVENT_COMMAND_EXECUTION_STATUS, &state);
    return status == CL_SUCCESS ? state : status;
}

/// A wait that fails leaves the marker incomplete, so `finish` then waits for the queue and finds the cause.
void ClMarker::wait() const {
    if (!is_reached()) event.wait();
}

ClQueue::ClQueue(std::shared_ptr<Device> device, std::shared_ptr<Programs> programs, const DeviceFacts& facts,
                 bool profiling)
    : device_(std::move(device)),
      queue_(create_queue(*device_, profiling)),
      launcher_(queue_, std::move(programs), facts, profiling),
      counter_(*device_, sizeof(cl_int)),
      fault_(*device_, sizeof(cl_int)),
      fault_read_(no_fault),
      batch_operations_(batch_operations_per_unit * static_cast<double>(facts.compute_units)),
      works_in_place_(facts.works_in_place),
      largest_image_(static_cast<std::size_t>(facts.largest_image)) {
    reset_words();
}

ClQueue::~ClQueue() {
    if (!drivers_were_forked()) drain();
}

cl::CommandQueue& ClQueue::commands() {
    check_not_forked();
    launcher_.flush();
    has_transfers_ = true;
    submitted_ = nullptr;
    return queue_;
}

std::byte* ClQueue::reach(const Buffer& buffer, std::size_t offset, std::size_t bytes) const {
    const bool is_inside = offset <= buffer.size() && bytes <= buffer.size() - offset;
    const bool is_free = works_in_place_ && !has_launches_ && !has_transfers_;
    return is_free && is_inside && buffer.host_memory() ? buffer.host_memory().get() + offset : nullptr;
}

void ClQueue::reset_words() {
    const auto set = [&](const ClBuffer& word, cl_int value) {
        launcher_.enqueue("write to the device", [&](cl::Event* event) {
            return queue_.enqueueWriteBuffer(*word.handle, CL_TRUE, 0, sizeof value, &value, nullptr, event);
        });
    };
    set(counter_, 0);
    set(fault_, no_fault);
    check_so_far();
    words_need_reset_ = false;
}

/// What follows a failed command works on garbage, so an index that it finds bad is not the caller's fault.
void ClQueue::check_so_far() try { launcher_.check_so_far(); } catch (const Error&) {
    words_need_reset_ = true;
    may_have_fault_ = false;
    throw;
}

void ClQueue::write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) {
    if (bytes == 0) return;
    if (std::byte* place = reach(buffer, offset, bytes)) {
        std::memcpy(place, data, bytes);
    } else {
        launcher_.enqueue("write to the device", [&](cl::Event* event) {
            return commands().enqueueWriteBuffer(*handle_of(buffer), CL_FALSE, offset, bytes, data, nullptr, event);
        });
    }
}

void ClQueue::fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) {
    if (bytes == 0) return;
    launcher_.enqueue("fill a buffer", [&](cl::Event* event) {
        return commands().enqueueFillBuffer(*handle_of(buffer), value, offset, bytes, nullptr, event);
    });
}

void ClQueue::read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) {
    if (bytes == 0) return;
    if (const std::byte* place = reach(buffer, offset, bytes)) {
        std::memcpy(data, place, bytes);
    } else {
        launcher_.enqueue("read from the device", [&](cl::Event* event) {
            return commands().enqueueReadBuffer(*handle_of(buffer), CL_FALSE, offset, bytes, data, nullptr, event);
        });
    }
}

void ClQueue::copy(Buffer& from, Buffer& to, std::size_t bytes) {
    copy_part(from, 0, to, 0, bytes);
}

void ClQueue::copy_part(Buffer& from, std::size_t from_offset, Buffer& to, std::size_t to_offset, std::size_t bytes) {
    if (bytes == 0) return;
    launcher_.enqueue("copy on the device", [&](cl::Event* event) {
        return commands().enqueueCopyBuffer(*handle_of(from), *handle_of(to), from_offset, to_offset, bytes, nullptr,
                                            event);
    });
}

std::shared_ptr<std::byte> ClQueue::map(Buffer& buffer, Access access) {
    return map_part(buffer, access, 0, buffer.size());
}

std::shared_ptr<std::byte> ClQueue::map_part(Buffer& buffer, Access access, std::size_t offset, std::size_t bytes) {
    const cl_map_flags flags = access == Access::read     ? CL_MAP_READ
                               : access == Access::update ? CL_MAP_READ | CL_MAP_WRITE
                                                          : CL_MAP_WRITE_INVALIDATE_REGION;
    void* memory = nullptr;
    launcher_.enqueue("map a buffer", [&](cl::Event* event) {
        cl_int status = CL_SUCCESS;
        memory = commands().enqueueMapBuffer(*handle_of(buffer), CL_TRUE, flags, offset,
                                             std::max<std::size_t>(bytes, 1), nullptr, event, &status);
        return status;
    });
    std::shared_ptr<std::byte> mapped(static_cast<std::byte*>(memory),
                                      [this, handle = handle_of(buffer)](std::byte* place) { unmap(handle, place); });
    check_so_far();
    return mapped;
}

void ClQueue::unmap(const SharedBuffer& buffer, std::byte* memory) {
    submitted_ = nullptr;
    const cl_int status = launcher_.try_enqueue("give a buffer back to the device", [&](cl::Event* event) {
        return queue_.enqueueUnmapMemObject(*buffer, memory, nullptr, event);
    });
    if (status == CL_SUCCESS) return;
    unmap_status_ = status;
    still_mapped_.emplace_back(buffer, memory);
}

/// Enqueues all that was held back, and then the read of the step that met a bad index.
void ClQueue::read_fault() {
    launcher_.flush();
    if (std::exchange(may_have_fault_, false)) read(fault_, 0, &fault_read_, sizeof fault_read_);
}

std::shared_ptr<ClMarker> ClQueue::mark() {
    auto marker = std::make_shared<ClMarker>();
    device_->check(queue_.enqueueMarkerWithWaitList(nullptr, &marker->event), "mark the end of the work");
    device_->check(queue_.flush(), "flush the queue");
    return marker;
}

void ClQueue::flush() {
    check_not_forked();
    launcher_.flush();
    device_->check(queue_.flush(), "flush the queue");
}

std::shared_ptr<Marker> ClQueue::submit() {
    check_not_forked();
    read_fault();
    return submitted_ = mark();
}

/// As a transfer, it also keeps `reach` from touching a buffer that the other queue is still using.
void ClQueue::run_after(const Marker& marker) {
    launcher_.enqueue("wait for another request", [&](cl::Event* event) {
        return clEnqueueBarrierWithWaitList(commands()(), 1, &static_cast<const ClMarker&>(marker).event(),
                                            &(*event)());
    });
}

/// Waits for the batch before the one that has just been enqueued, so the device always has work.
void ClQueue::keep_pace() {
    if (!is_paced || launcher_.lone_operations < batch_operations_) return;
    launcher_.lone_operations = 0;
    if (const std::shared_ptr<ClMarker> before = std::exchange(last_batch_, mark())) before->wait();
}

/// Gives the first failure. The caller's memory is free again afterwards, unless the queue takes no call at all.
cl_int ClQueue::drain() {
    for (const auto& [buffer, memory] : std::exchange(still_mapped_, {})) unmap(buffer, memory);
    const std::shared_ptr<ClMarker> end = std::exchange(submitted_, nullptr);
    const cl_int status = end && end->state() == CL_COMPLETE ? CL_SUCCESS : queue_.finish();
    launcher_.lone_operations = 0;
    last_batch_ = nullptr;
    if (status == CL_SUCCESS || queue_.finish() == CL_SUCCESS) has_launches_ = has_transfers_ = false;
    return status;
}

void ClQueue::add_times(const std::vector<Command>& commands) {
    const auto time = [&](const cl::Event& event, cl_profiling_info moment) {
        cl_ulong nanoseconds = 0;
        device_->check(event.getProfilingInfo(moment, &nanoseconds), "read the time of a step");
        return nanoseconds;
    };
    for (const auto& [action, step, event] : commands) {
        if (step < 0) continue;
        const cl_ulong start = time(event, CL_PROFILING_COMMAND_START);
        step_times[step] += static_cast<double>(time(event, CL_PROFILING_COMMAND_END) - start) / 1e6;
    }
}

std::optional<int> ClQueue::finish() {
    check_not_forked();
    last_launched_.clear();
    std::exception_ptr error;
    try {
        read_fault();
    } catch (...) {
        // What was enqueued may still be using the caller's memory.
        error = std::current_exception();
    }
    const cl_int status = drain();
    const cl_int fault = std::exchange(fault_read_, no_fault);
    const cl_int unmap_status = std::exchange(unmap_status_, CL_SUCCESS);
    Launcher::Finished finished = launcher_.retire();
    const bool needed_reset = std::exchange(words_need_reset_, true);
    if (error) std::rethrow_exception(error);
    device_->check(status, "finish the work on the device");
    check_outcomes(*device_, finished.commands);
    words_need_reset_ = needed_reset || finished.cut_short > 0 || fault != no_fault;
    device_->check(unmap_status, "give a buffer back to the device");
    add_times(finished.checked);
    add_times(finished.commands);
    last_launched_ = std::move(finished.launched);
    will_launch_otherwise_ = finished.has_stand_ins || finished.lacks_chain;
    return fault == no_fault ? std::nullopt : std::optional(fault);
}

std::unique_ptr<Recording> ClQueue::last_work() {
    if (will_launch_otherwise_) return nullptr;
    std::erase_if(last_launched_, [](const Launched& work) {
        const auto* call = std::get_if<Call>(&work);
        return call != nullptr && call->step < 0;
    });
    return std::make_unique<LaunchRecording>(*this, std::exchange(last_launched_, {}), launcher_.facts());
}

void ClQueue::launch(const std::vector<Launched>& recorded) {
    check_not_forked();
    if (words_need_reset_) reset_words();
    launcher_.flush();
    const auto takes_fault = [&](const auto& part) { return std::ranges::count(part.buffers, fault_.handle) != 0; };
    for (const Launched& work : recorded) {
        check_cancelled();
        const auto* call = std::get_if<Call>(&work);
        may_have_fault_ = may_have_fault_ || (call != nullptr ? takes_fault(*call) : takes_fault(*std::get<1>(work)));
        has_launches_ = true;
        submitted_ = nullptr;
        launcher_.launch(work);
        keep_pace();
    }
}

void ClQueue::reserve_scratch(const std::vector<std::size_t>& bytes) {
    if (scratch_.size() < bytes.size()) scratch_.resize(bytes.size());
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        if (!scratch_[i] || scratch_[i]->size() < bytes[i])
            scratch_[i] = std::make_unique<ClBuffer>(*device_, with_headroom(bytes[i]));
    }
}

const ClBuffer& ClQueue::buffer_for(const BufferArgument& argument, const Bindings& bindings) const {
    switch (argument.role) {
        case BufferArgument::Role::input: return static_cast<const ClBuffer&>(*bindings.inputs[argument.index]);
        case BufferArgument::Role::weight_image:
        case BufferArgument::Role::weights: return static_cast<const ClBuffer&>(*bindings.weights);
        case BufferArgument::Role::output: return static_cast<const ClBuffer&>(*bindings.output);
        case BufferArgument::Role::scratch: return *scratch_[argument.index];
        case BufferArgument::Role::counter: return counter_;
        case BufferArgument::Role::tallies: return static_cast<const ClBuffer&>(*bindings.tallies);
        default: return fault_;
    }
}

void ClQueue::launch(const Launch& launch, const std::shared_ptr<const Program>& program, const Bindings& bindings) {
    check_not_forked();
    if (words_need_reset_) reset_words();
    Call call{.launch = &launch, .program = program, .step = bindings.step};
    call.buffers.reserve(launch.arguments.size());
    for (const Argument& argument : launch.arguments) {
        const auto* buffer = std::get_if<BufferArgument>(&argument);
        if (buffer == nullptr) continue;
        const ClBuffer& given = buffer_for(*buffer, bindings);
        const bool is_image = buffer->role == BufferArgument::Role::weight_image;
        call.buffers.push_back(is_image ? given.image(*device_, largest_image_) : given.handle);
        if (works_in_place_ && !is_image && given.host_memory()) call.addresses.push_back(given.host_memory().get());
        may_have_fault_ |= buffer->role == BufferArgument::Role::fault;
    }
    has_launches_ = true;
    submitted_ = nullptr;
    launcher_.add(std::move(call));
    keep_pace();
}

}  // namespace keel::ocl
