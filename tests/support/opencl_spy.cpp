// Preloaded into a process, this counts its OpenCL calls and objects, and can make any call fail.
//
// Python steers it through `opencl_spy`, and a program through the environment:
//   OPENCL_SPY_FAILING_CALL  the first value of `failing_call`
//   OPENCL_SPY_BROKEN        the name of a function that always fails
//   OPENCL_SPY_DRIVER        a letter that takes the place of the last in each driver's version
//   OPENCL_SPY_GPU           a CPU of this platform passes for a GPU, and gets a GPU's kernels and transfers
//   OPENCL_SPY_EXTENSION     it lists this extension, and answers its queries as a card at PCI 0002:c1:03.1 would
//   OPENCL_SPY_EXCLUSIVE     a file. Only the process that has locked it can make a context, as in exclusive mode
//
// Under the name libnvidia-ml.so.1 it also stands in for that library.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>

namespace {

std::string_view setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" {

/// Python reads and writes these through ctypes.
struct Spy {
    std::uint64_t launches;
    std::uint64_t waits;
    std::uint64_t buffers;
    std::uint64_t copies;
    std::uint64_t largest_buffer;
    std::uint64_t failing_launch;  ///< counted from 1
    std::uint64_t calls;
    std::uint64_t failing_call;  ///< counted from 1
    std::uint64_t stays_lost;    ///< every call after the failing one fails too
    std::uint64_t contexts;
    std::int64_t references;  ///< objects made or retained, less those released
    std::int64_t mappings;
    const char* failed;  ///< the name of the failing call, once it has come
    std::uint64_t commands;
    std::uint64_t dropped_command;  ///< counted from 1. It is accepted, and only its event tells that it failed
    std::uint64_t mapped_bytes;
    std::uint64_t buffer_bytes;  ///< of all buffers so far, released or not
    std::uint64_t read_bytes;
    std::uint64_t written_bytes;
    std::uint64_t pinned_bytes;    ///< of those read or written, the ones in a mapped buffer of CL_MEM_ALLOC_HOST_PTR
    std::int64_t most_references;  ///< the most that there were as a buffer was made
} opencl_spy = {.largest_buffer = UINT64_MAX,
                .failing_call = std::stoull("0" + std::string(setting("OPENCL_SPY_FAILING_CALL")))};

}  // extern "C"

namespace {

std::mutex counting;

/// A driver may call the public functions itself.
thread_local bool is_in_driver = false;

// Python loads a package's libraries outside the global scope, where RTLD_NEXT does not look.
void* real_function(const char* name) {
    void* next = dlsym(RTLD_NEXT, name);
    return next != nullptr ? next : dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name);
}

template <typename Count>
Count add(Count& count, std::int64_t change) {
    const std::lock_guard lock(counting);
    return is_in_driver ? count : count += change;
}

bool is_lost() {
    return opencl_spy.stays_lost != 0 && opencl_spy.failing_call != 0 && opencl_spy.calls >= opencl_spy.failing_call;
}

bool must_fail(const char* name) {
    if (is_in_driver) return false;
    if (add(opencl_spy.calls, 1) != opencl_spy.failing_call) return is_lost() || setting("OPENCL_SPY_BROKEN") == name;
    opencl_spy.failed = name;
    if (!setting("OPENCL_SPY_FAILING_CALL").empty()) std::fprintf(stderr, "spy: %s fails\n", name);
    return true;
}

template <typename Function, typename... Arguments>
auto pass_on(const char* name, Arguments... arguments) {
    const bool was_in_driver = is_in_driver;
    is_in_driver = true;
    const auto result = reinterpret_cast<Function*>(real_function(name))(arguments...);
    is_in_driver = was_in_driver;
    return result;
}

template <typename Function, typename... Arguments>
cl_int act(const char* name, Arguments... arguments) {
    return must_fail(name) ? CL_OUT_OF_RESOURCES : pass_on<Function>(name, arguments...);
}

/// For a function that gives an object or a mapping, and whose last argument is for its status.
template <typename Function, typename... Arguments>
auto make(const char* name, cl_int* status, Arguments... arguments) {
    using Made = std::invoke_result_t<Function, Arguments..., cl_int*>;
    if (must_fail(name)) {
        if (status != nullptr) *status = CL_OUT_OF_RESOURCES;
        return Made{};
    }
    Made made = pass_on<Function>(name, arguments..., status);
    if (made != nullptr) add(std::is_same_v<Made, void*> ? opencl_spy.mappings : opencl_spy.references, 1);
    return made;
}

template <typename Count>
cl_int count_success(cl_int status, Count& count, std::int64_t change) {
    if (status == CL_SUCCESS) add(count, change);
    return status;
}

cl_int count_event(cl_int status, const cl_event* event) {
    return count_success(status, opencl_spy.references, event != nullptr ? 1 : 0);
}

std::set<cl_event> failed_events;

bool must_drop(const char* name) {
    if (is_in_driver || add(opencl_spy.commands, 1) != opencl_spy.dropped_command) return false;
    opencl_spy.failed = name;
    return true;
}

/// A driver uses an event's address again, so a sound command clears the mark.
void mark_event(const cl_event* event, bool has_failed) {
    if (event == nullptr || is_in_driver) return;
    const std::lock_guard lock(counting);
    if (has_failed) {
        failed_events.insert(*event);
    } else {
        failed_events.erase(*event);
    }
}

bool any_failed(cl_uint count, const cl_event* events) {
    const std::lock_guard lock(counting);
    return std::any_of(events, events + count, [](cl_event event) { return failed_events.contains(event); });
}

/// A marker takes the place of a command that is dropped, and of one that waits for such a command.
template <typename Function, typename... Arguments>
cl_int enqueue(const char* name, cl_uint count, const cl_event* after, cl_event* event, cl_command_queue queue,
               Arguments... arguments) {
    const bool drops = must_drop(name) || any_failed(count, after);
    const cl_int status =
        drops ? pass_on<decltype(clEnqueueMarkerWithWaitList)>("clEnqueueMarkerWithWaitList", queue, 0, nullptr, event)
              : act<Function>(name, queue, arguments..., count, after, event);
    if (status == CL_SUCCESS) mark_event(event, drops);
    return count_event(status, event);
}

/// Nobody can mend a release that fails, so the object goes all the same.
template <typename Function, typename Object>
cl_int release(const char* name, Object object) {
    const cl_int status = count_success(pass_on<Function>(name, object), opencl_spy.references, -1);
    return must_fail(name) ? CL_OUT_OF_RESOURCES : status;
}

std::map<const void*, const void*> pinned_ranges;

void count_transfer(std::uint64_t& count, const void* data, std::size_t size) {
    if (is_in_driver) return;
    const std::lock_guard lock(counting);
    count += size;
    const auto next = pinned_ranges.upper_bound(data);
    if (next != pinned_ranges.begin() && std::less<>()(data, std::prev(next)->second)) opencl_spy.pinned_bytes += size;
}

/// A card moves the bytes that are mapped, but for those of such a buffer, which lie in the host.
void count_map(cl_mem buffer, const void* memory, std::size_t size) {
    cl_mem_flags flags = 0;
    pass_on<decltype(clGetMemObjectInfo)>("clGetMemObjectInfo", buffer, CL_MEM_FLAGS, sizeof flags, &flags, nullptr);
    if ((flags & CL_MEM_ALLOC_HOST_PTR) == 0) {
        add(opencl_spy.mapped_bytes, static_cast<std::int64_t>(size));
    } else if (memory != nullptr) {
        const std::lock_guard lock(counting);
        pinned_ranges[memory] = static_cast<const char*>(memory) + size;
    }
}

void forget_map(const void* memory) {
    const std::lock_guard lock(counting);
    pinned_ranges.erase(memory);
}

constexpr std::uint64_t free_bytes = 123 << 20;

template <typename Value>
cl_int give(const Value* first, std::size_t count, std::size_t size, void* value, std::size_t* needed) {
    if (needed != nullptr) *needed = count * sizeof(Value);
    if (value != nullptr && size < count * sizeof(Value)) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, first, count * sizeof(Value));
    return CL_SUCCESS;
}

/// The answer of a card with memory of its own, where that is not the CPU's.
std::optional<cl_int> answer_as_card(cl_device_info name, std::size_t size, void* value, std::size_t* needed) {
    const std::string_view extension = setting("OPENCL_SPY_EXTENSION");
    if (extension.empty() || is_in_driver) return std::nullopt;
    const auto with = [&]<typename Value>(std::initializer_list<Value> values) {
        return give(values.begin(), values.size(), size, value, needed);
    };
    if (name == CL_DEVICE_EXTENSIONS) return give(extension.data(), extension.size() + 1, size, value, needed);
    if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) return with({cl_bool{CL_FALSE}});
    if (extension == "cl_khr_pci_bus_info" && name == 0x410F) return with({2U, 0xC1U, 3U, 1U});
    if (extension == "cl_nv_device_attribute_query" && name >= 0x4008 && name <= 0x400A)
        return with({std::array{0xC1U, 0x19U, 2U}[name - 0x4008]});
    if (extension != "cl_amd_device_attribute_query") return std::nullopt;
    if (name == 0x4037) return with({1U, 0U, 0U, 0U, 0U, 0x0103C100U});
    return name == 0x4039 ? std::optional(with({free_bytes >> 10, free_bytes >> 12})) : std::nullopt;
}

/// The lock lasts as long as the process.
bool is_held_by_another() {
    const std::string path(setting("OPENCL_SPY_EXCLUSIVE"));
    static const int file = path.empty() ? -1 : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return !path.empty() && flock(file, LOCK_EX | LOCK_NB) != 0;
}

}  // namespace

#define REAL(function, ...) pass_on<decltype(function)>(#function, __VA_ARGS__)
#define ACT(function, ...) act<decltype(function)>(#function, __VA_ARGS__)
#define MAKE(function, ...) make<decltype(function)>(#function, status, __VA_ARGS__)
#define ANSWER size_t size, void *value, size_t *needed
#define EVENTS cl_uint count, const cl_event *after, cl_event *event
#define ENQUEUE(function, ...) enqueue<decltype(function)>(#function, count, after, event, queue, __VA_ARGS__)

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#define COUNTED(Kind, type)                                                          \
    cl_int clRetain##Kind(type object) {                                             \
        return count_success(ACT(clRetain##Kind, object), opencl_spy.references, 1); \
    }                                                                                \
    cl_int clRelease##Kind(type object) {                                            \
        return release<decltype(clRelease##Kind)>("clRelease" #Kind, object);        \
    }

COUNTED(Context, cl_context)
COUNTED(CommandQueue, cl_command_queue)
COUNTED(MemObject, cl_mem)
COUNTED(Program, cl_program)
COUNTED(Kernel, cl_kernel)
COUNTED(Event, cl_event)

// These two do nothing for a whole device.
cl_int clRetainDevice(cl_device_id device) {
    return ACT(clRetainDevice, device);
}

cl_int clReleaseDevice(cl_device_id device) {
    return ACT(clReleaseDevice, device);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    return ACT(clGetPlatformIDs, room, platforms, count);
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, ANSWER) {
    return ACT(clGetPlatformInfo, platform, name, size, value, needed);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* ids, cl_uint* count) {
    return ACT(clGetDeviceIDs, platform, type, room, ids, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, ANSWER) {
    if (const auto status = answer_as_card(name, size, value, needed)) return *status;
    const cl_int status = ACT(clGetDeviceInfo, device, name, size, value, needed);
    if (status != CL_SUCCESS || value == nullptr || is_in_driver) return status;
    if (const std::string_view letter = setting("OPENCL_SPY_DRIVER"); name == CL_DRIVER_VERSION && !letter.empty()) {
        char* version = static_cast<char*>(value);
        if (*version != '\0') version[std::strlen(version) - 1] = letter[0];
    }
    if (name == CL_DEVICE_TYPE) {
        cl_platform_id platform = nullptr;
        std::array<char, 256> text{};
        REAL(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), static_cast<void*>(&platform),
             nullptr);
        REAL(clGetPlatformInfo, platform, CL_PLATFORM_NAME, text.size() - 1, text.data(), nullptr);
        if (setting("OPENCL_SPY_GPU") == text.data()) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
    }
    return status;
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                           void(CL_CALLBACK* notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* status) {
    add(opencl_spy.contexts, 1);
    if (is_held_by_another()) {
        *status = CL_DEVICE_NOT_AVAILABLE;
        return nullptr;
    }
    return MAKE(clCreateContext, properties, count, devices, notify, data);
}

/// Keel polls this for as long as the driver takes, so a run of them counts as one call.
cl_int clGetContextInfo(cl_context context, cl_context_info name, ANSWER) {
    thread_local std::uint64_t last_poll = UINT64_MAX;
    if (add(opencl_spy.calls, 0) == last_poll) return REAL(clGetContextInfo, context, name, size, value, needed);
    const cl_int status = ACT(clGetContextInfo, context, name, size, value, needed);
    last_poll = add(opencl_spy.calls, 0);
    return status;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int* status) {
    return MAKE(clCreateCommandQueue, context, device, properties);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status) {
    add(opencl_spy.buffers, 1);
    add(opencl_spy.most_references, std::max<std::int64_t>(opencl_spy.references - opencl_spy.most_references, 0));
    add(opencl_spy.buffer_bytes, static_cast<std::int64_t>(size));
    if (size <= opencl_spy.largest_buffer) return MAKE(clCreateBuffer, context, flags, size, host);
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format* format, const cl_image_desc* shape,
                     void* host, cl_int* status) {
    return MAKE(clCreateImage, context, flags, format, shape, host);
}

cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info name, ANSWER) {
    return ACT(clGetMemObjectInfo, buffer, name, size, value, needed);
}

cl_int clSetMemObjectDestructorCallback(cl_mem buffer, void(CL_CALLBACK* notify)(cl_mem, void*), void* data) {
    return ACT(clSetMemObjectDestructorCallback, buffer, notify, data);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* lengths,
                                     cl_int* status) {
    return MAKE(clCreateProgramWithSource, context, count, texts, lengths);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* lengths, const unsigned char** binaries, cl_int* each,
                                     cl_int* status) {
    return MAKE(clCreateProgramWithBinary, context, count, devices, lengths, binaries, each);
}

using Notify = void(CL_CALLBACK*)(cl_program, void*);

/// A compiler that runs out of memory or disk gives the same status as one that meets bad source.
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      Notify notify, void* data) {
    if (must_fail("clBuildProgram")) return CL_BUILD_PROGRAM_FAILURE;
    return REAL(clBuildProgram, program, count, devices, options, notify, data);
}

cl_int clCompileProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                        cl_uint header_count, const cl_program* headers, const char** names, Notify notify,
                        void* data) {
    return ACT(clCompileProgram, program, count, devices, options, header_count, headers, names, notify, data);
}

cl_program clLinkProgram(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                         cl_uint unit_count, const cl_program* units, Notify notify, void* data, cl_int* status) {
    return MAKE(clLinkProgram, context, count, devices, options, unit_count, units, notify, data);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info name, ANSWER) {
    return ACT(clGetProgramInfo, program, name, size, value, needed);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, ANSWER) {
    return ACT(clGetProgramBuildInfo, program, device, name, size, value, needed);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
    return MAKE(clCreateKernel, program, name);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, ANSWER) {
    return ACT(clGetKernelWorkGroupInfo, kernel, device, name, size, value, needed);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
    return ACT(clSetKernelArg, kernel, index, size, value);
}

cl_int clGetEventInfo(cl_event event, cl_event_info name, ANSWER) {
    const cl_int status = ACT(clGetEventInfo, event, name, size, value, needed);
    if (status != CL_SUCCESS || name != CL_EVENT_COMMAND_EXECUTION_STATUS || value == nullptr) return status;
    const std::lock_guard lock(counting);
    if (failed_events.contains(event)) *static_cast<cl_int*>(value) = CL_INVALID_OPERATION;
    return status;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, ANSWER) {
    return ACT(clGetEventProfilingInfo, event, name, size, value, needed);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t* offset,
                              const size_t* size, const size_t* group, EVENTS) {
    if (add(opencl_spy.launches, 1) == opencl_spy.failing_launch) return CL_INVALID_COMMAND_QUEUE;
    return ENQUEUE(clEnqueueNDRangeKernel, kernel, axes, offset, size, group);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                           size_t size, EVENTS) {
    add(opencl_spy.copies, 1);
    return ENQUEUE(clEnqueueCopyBuffer, from, to, from_offset, to_offset, size);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void* pattern, size_t pattern_size,
                           size_t offset, size_t size, EVENTS) {
    return ENQUEUE(clEnqueueFillBuffer, buffer, pattern, pattern_size, offset, size);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           void* data, EVENTS) {
    add(opencl_spy.waits, blocks);
    count_transfer(opencl_spy.read_bytes, data, size);
    return ENQUEUE(clEnqueueReadBuffer, buffer, blocks, offset, size, data);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void* data, EVENTS) {
    add(opencl_spy.waits, blocks);
    count_transfer(opencl_spy.written_bytes, data, size);
    return ENQUEUE(clEnqueueWriteBuffer, buffer, blocks, offset, size, data);
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset,
                         size_t size, EVENTS, cl_int* status) {
    add(opencl_spy.waits, blocks);
    void* memory = MAKE(clEnqueueMapBuffer, queue, buffer, blocks, flags, offset, size, count, after, event);
    count_map(buffer, memory, size);
    if (memory == nullptr) return nullptr;
    mark_event(event, must_drop("clEnqueueMapBuffer"));
    count_event(CL_SUCCESS, event);
    return memory;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void* memory, EVENTS) {
    forget_map(memory);
    const cl_int status = ACT(clEnqueueUnmapMemObject, queue, buffer, memory, count, after, event);
    if (status == CL_SUCCESS) mark_event(event, must_drop("clEnqueueUnmapMemObject"));
    return count_success(count_event(status, event), opencl_spy.mappings, -1);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS) {
    return enqueue<decltype(clEnqueueMarkerWithWaitList)>("clEnqueueMarkerWithWaitList", count, after, event, queue);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENTS) {
    return enqueue<decltype(clEnqueueBarrierWithWaitList)>("clEnqueueBarrierWithWaitList", count, after, event, queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
    add(opencl_spy.waits, 1);
    return ACT(clWaitForEvents, count, events);
}

cl_int clFlush(cl_command_queue queue) {
    return ACT(clFlush, queue);
}

/// After one failure the work goes on, and may still write to the host. A lost device does no more.
cl_int clFinish(cl_command_queue queue) {
    add(opencl_spy.waits, 1);
    const cl_int status = ACT(clFinish, queue);
    if (is_lost()) REAL(clFinish, queue);
    return status;
}

extern "C" {

int nvmlInit_v2() {
    return 0;
}

int nvmlShutdown() {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** card) {
    *card = &opencl_spy;
    return std::strcmp(address, "0002:c1:03.1") == 0 ? 0 : 1;
}

/// The total, the free and the used bytes.
int nvmlDeviceGetMemoryInfo(void* card, std::uint64_t* memory) {
    std::ranges::copy(std::array{3 * free_bytes, free_bytes, 2 * free_bytes}, memory);
    return card == &opencl_spy ? 0 : 1;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#pragma GCC visibility pop
