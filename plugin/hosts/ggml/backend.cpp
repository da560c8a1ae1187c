// ggml's tables for the registry, a device and a backend, and the two functions that entry.cpp calls.
#include <deque>
#include <utility>

#include "base/errors.hpp"
#include "base/os_staging.hpp"
#include "base/text.hpp"
#include "frontends/ggml/declined.hpp"
#include "frontends/ggml/rules.hpp"
#include "frontends/ggml/tensors.hpp"
#include "hosts/ggml/stream.hpp"
#include "hosts/ggml/transfers.hpp"
#include "keel/export.hpp"

namespace keel::ggml {
namespace {

Settings settings_from_environment() {
    Settings settings = read_settings(properties_from_environment());
    settings.passes.precision.audited = settings.audits || settings.audit_directory;
    if (settings.passes.precision.audited && std::exchange(settings.profiling, false))
        warn_once("PERF_COUNT", "PERF_COUNT is off under the audit, which runs each step several times");
    if (const auto& folder = settings.audit_directory) os::make_folder(*folder);
    return settings;
}

struct Registry {
    HostSettings configuration{settings_from_environment()};
    audit::HostAudit audit{
        configuration, [](const std::string& line) { host().log(GGML_LOG_LEVEL_ERROR, "keel: %s\n", line.c_str()); }};
    std::deque<Device> devices;
    ggml_backend_reg handle{};
};

// Never destroyed: the host frees buffers while static destructors run, and a driver may be gone by then.
Registry* registry = nullptr;

Stream& stream_of(ggml_backend_t backend) {
    return *static_cast<Stream*>(backend->context);
}

void free_backend(ggml_backend_t backend) {
    guarded("report", [&] { stream_of(backend).report(); });
    delete &stream_of(backend);
    delete backend;
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    ggml_status status = GGML_STATUS_FAILED;
    guarded("compute a graph", [&] {
        try {
            stream_of(backend).compute(*graph);
        } catch (const NoMemory&) {
            status = GGML_STATUS_ALLOC_FAILED;
            throw;
        }
        status = GGML_STATUS_SUCCESS;
    });
    return status;
}

/// Where the tensor is not on the backend's device, its buffer moves it, after the backend's work so far.
ggml_backend_buffer_t other_buffer(ggml_backend_t backend, const ggml_tensor* tensor) {
    Device& device = stream_of(backend).device;
    ggml_backend_buffer_t buffer = root_of(tensor)->buffer;
    if (buffer->buft == &device.buffer_type) return nullptr;
    synchronize(device);
    return buffer;
}

void write_later(ggml_backend_t backend, ggml_tensor* tensor, const void* data, std::size_t offset, std::size_t bytes) {
    if (ggml_backend_buffer_t buffer = other_buffer(backend, tensor))
        return buffer->iface.set_tensor(buffer, tensor, data, offset, bytes);
    write_tensor(tensor, data, offset, bytes, Until::synchronized);
}

void read_later(ggml_backend_t backend, const ggml_tensor* tensor, void* data, std::size_t offset, std::size_t bytes) {
    if (ggml_backend_buffer_t buffer = other_buffer(backend, tensor))
        return buffer->iface.get_tensor(buffer, tensor, data, offset, bytes);
    read_tensor(tensor, data, offset, bytes, Until::synchronized);
}

/// An event holds the number of a batch of its device, or 0 until it is recorded.
std::uint64_t& batch_of(ggml_backend_event_t event) {
    return *static_cast<std::uint64_t*>(event->context);
}

ggml_backend_event_t new_event(ggml_backend_dev_t handle) {
    ggml_backend_event_t event = nullptr;
    guarded("make an event", [&] {
        auto batch = std::make_unique<std::uint64_t>(0);
        event = new ggml_backend_event{handle, batch.release()};
    });
    return event;
}

void free_event(ggml_backend_dev_t /*handle*/, ggml_backend_event_t event) {
    delete &batch_of(event);
    delete event;
}

void record_event(ggml_backend_t backend, ggml_backend_event_t event) {
    Device& device = stream_of(backend).device;
    const std::lock_guard lock(device.mutex);
    // Another device's event cannot stand for this one's work.
    if (event->device != backend->device) return device.wait();
    batch_of(event) = device.timeline().batch();
}

void synchronize_event(ggml_backend_dev_t handle, ggml_backend_event_t event) {
    Device& device = device_of(handle);
    const std::lock_guard lock(device.mutex);
    if (batch_of(event) != 0 && batch_of(event) == device.timeline().batch()) device.timeline().synchronize();
}

/// A device's own work is in order anyway. For any other's, Keel's or not, the host waits.
void wait_for_event(ggml_backend_t backend, ggml_backend_event_t event) {
    if (event->device != backend->device) event->device->iface.event_synchronize(event->device, event);
}

ggml_backend_t open_backend(ggml_backend_dev_t handle, const char* /*parameters*/) {
    static ggml_guid guid = {0x6b, 0x65, 0x65, 0x6c, 0x3f, 0x91, 0x4d, 0xa2,
                             0x8c, 0x57, 0x1e, 0xd4, 0x60, 0xb9, 0x2a, 0x73};
    const ggml_backend_i table = {
        .get_name = [](ggml_backend_t backend) { return stream_of(backend).device.name.c_str(); },
        .free = free_backend,
        .set_tensor_async = write_later,
        .get_tensor_async = read_later,
        .cpy_tensor_async = [](ggml_backend_t, ggml_backend_t, const ggml_tensor* from,
                               ggml_tensor* to) { return copy_tensor(from, to); },
        .synchronize = [](ggml_backend_t backend) { synchronize(stream_of(backend).device); },
        .graph_compute = compute,
        .event_record = record_event,
        .event_wait = wait_for_event,
    };
    ggml_backend_t backend = nullptr;
    guarded("open the device", [&] {
        auto stream = std::make_unique<Stream>(device_of(handle));
        backend = new ggml_backend{&guid, table, handle, stream.release()};
    });
    return backend;
}

void get_memory(ggml_backend_dev_t handle, std::size_t* free, std::size_t* total) {
    *free = *total = 0;
    guarded("measure the free memory", [&] { std::tie(*free, *total) = device_of(handle).memory(); });
}

/// The host gives layers only to these two types, and to the second only where it has no device of the first.
enum ggml_backend_dev_type get_type(ggml_backend_dev_t handle) {
    return device_of(handle).is_integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

void get_properties(ggml_backend_dev_t handle, ggml_backend_dev_props* properties) {
    const Device& device = device_of(handle);
    *properties = {.name = device.name.c_str(),
                   .description = device.description.c_str(),
                   .type = get_type(handle),
                   .device_id = device.pci_address.empty() ? nullptr : device.pci_address.c_str(),
                   .caps = {.async = true, .host_buffer = device.is_gpu, .events = true}};
    // In the host's own memory, a mapped file beside the device's copy would double the peak.
    [&](auto& caps) {
        if constexpr (requires { caps.mmap_support; }) caps.mmap_support = !device.is_integrated;
    }(properties->caps);
    get_memory(handle, &properties->memory_free, &properties->memory_total);
}

bool supports_op(ggml_backend_dev_t /*handle*/, const ggml_tensor* node) {
    bool is_supported = false;
    guarded("examine a node", [&] {
        is_supported = is_wanted(node);
        if (!is_supported) report_declined(node);
    });
    return is_supported;
}

/// A CPU runtime has no copy to make quicker, and llama.cpp repacks no weights for its CPU that lie in such a buffer.
ggml_backend_buffer_type_t get_host_buffer_type(ggml_backend_dev_t handle) {
    return device_of(handle).is_gpu ? &device_of(handle).host_buffer_type : nullptr;
}

bool offload_op(ggml_backend_dev_t handle, const ggml_tensor* node) {
    return device_of(handle).is_gpu && tokens_of(node) >= device_of(handle).least_tokens;
}

void describe_device(Device& device, ggml_backend_reg& owner) {
    device.handle = {
        .iface = {
            .get_name = [](ggml_backend_dev_t handle) { return device_of(handle).name.c_str(); },
            .get_description = [](ggml_backend_dev_t handle) { return device_of(handle).description.c_str(); },
            .get_memory = get_memory,
            .get_type = get_type,
            .get_props = get_properties,
            .init_backend = open_backend,
            .get_buffer_type = [](ggml_backend_dev_t handle) { return &device_of(handle).buffer_type; },
            .get_host_buffer_type = get_host_buffer_type,
            .supports_op = supports_op,
            .supports_buft = [](ggml_backend_dev_t handle,
                                ggml_backend_buffer_type_t type) { return type == &device_of(handle).buffer_type; },
            .offload_op = offload_op,
            .event_new = new_event,
            .event_free = free_event,
            .event_synchronize = synchronize_event,
        },
        .reg = &owner,
        .context = &device,
    };
    describe_buffers(device);
    describe_host_buffers(device);
}

Registry* make_registry() {
    auto made = std::make_unique<Registry>();
    for (const std::string& id : choose_devices())
        describe_device(made->devices.emplace_back(id, made->devices.size(), made->configuration, made->audit),
                        made->handle);
    made->handle = {
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {
            .get_name = [](ggml_backend_reg_t) { return "KEEL"; },
            .get_device_count = [](ggml_backend_reg_t) { return registry->devices.size(); },
            .get_device =
                [](ggml_backend_reg_t, std::size_t index) {
                    return index < registry->devices.size() ? &registry->devices[index].handle : nullptr;
                },
        },
    };
    return made.release();
}

}  // namespace

extern "C" KEEL_API void keel_ggml_connect(const void* caller) {
    in_context([] { return "its backend was built for another ggml"; }, [&] { connect_to_host(caller); });
}

extern "C" KEEL_API void* keel_ggml_registry() {
    if (registry == nullptr) registry = make_registry();
    return &registry->handle;
}

}  // namespace keel::ggml
