// ggml's tables for a buffer in pinned memory. The host keeps its inputs, its logits and the CPU's tensors in those.
#include <cstring>

#include "hosts/ggml/memory.hpp"

namespace keel::ggml {
namespace {

using HostMemory = std::shared_ptr<std::byte>;

void* base_of(ggml_backend_buffer_t buffer) {
    return static_cast<HostMemory*>(buffer->context)->get();
}

std::byte* data_of(const ggml_tensor* tensor, std::size_t offset) {
    return static_cast<std::byte*>(tensor->data) + offset;
}

void free_host_buffer(ggml_backend_buffer_t buffer) {
    Device& device = device_of(buffer->buft);
    const std::lock_guard lock(device.mutex);
    // A transfer may still be using it.
    device.wait();
    delete static_cast<HostMemory*>(buffer->context);
}

ggml_backend_buffer_t allocate_host_buffer(ggml_backend_buffer_type_t type, std::size_t size) {
    const ggml_backend_buffer_i table = {
        .free_buffer = free_host_buffer,
        .get_base = base_of,
        .memset_tensor = [](ggml_backend_buffer_t, ggml_tensor* tensor, std::uint8_t value, std::size_t offset,
                            std::size_t bytes) { std::memset(data_of(tensor, offset), value, bytes); },
        .set_tensor = [](ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, std::size_t offset,
                         std::size_t bytes) { std::memcpy(data_of(tensor, offset), data, bytes); },
        .get_tensor = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, std::size_t offset,
                         std::size_t bytes) { std::memcpy(data, data_of(tensor, offset), bytes); },
        .clear = [](ggml_backend_buffer_t buffer,
                    std::uint8_t value) { std::memset(base_of(buffer), value, buffer->size); },
    };
    ggml_backend_buffer_t buffer = nullptr;
    guarded("allocate a host buffer", [&] {
        buffer = host().buffer_init(type, table, new HostMemory(device_of(type).allocate_on_host(size)), size);
    });
    return buffer;
}

}  // namespace

void describe_host_buffers(Device& device) {
    device.host_buffer_type = {
        .iface = {
            .get_name = [](ggml_backend_buffer_type_t type) { return device_of(type).host_name.c_str(); },
            .alloc_buffer = allocate_host_buffer,
            .get_alignment = [](ggml_backend_buffer_type_t) { return std::size_t{64}; },
            .is_host = [](ggml_backend_buffer_type_t) { return true; },
        },
        .device = &device.handle,
        .context = &device,
    };
}

}  // namespace keel::ggml
