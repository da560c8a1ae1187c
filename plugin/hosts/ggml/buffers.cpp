// ggml's tables for a buffer and for its type.
#include <bit>

#include "base/errors.hpp"
#include "hosts/ggml/transfers.hpp"

namespace keel::ggml {
namespace {

// A tensor's `data` is this plus its offset, and is never followed. The host takes null to mean no memory.
constexpr std::uintptr_t base_address = 0x1000;

void free_buffer(ggml_backend_buffer_t buffer) {
    delete static_cast<Memory*>(buffer->context);
}

/// A slot that is saved has a part for each layer, or without flash attention for each of a layer's channels.
[[maybe_unused]] void read_tensors(ggml_backend_buffer_t buffer, const ggml_tensor* const* tensors, void* const* data,
                                   const std::size_t* offsets, const std::size_t* sizes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) read_tensor(tensors[i], data[i], offsets[i], sizes[i], Until::synchronized);
    synchronize(memory_in(buffer)->device);
}

void read_rows(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, std::size_t offset,
               std::size_t size, std::size_t count, std::size_t tensor_stride, std::size_t data_stride) {
    for (std::size_t i = 0; i < count; ++i) {
        read_tensor(tensor, static_cast<std::byte*>(data) + i * data_stride, offset + i * tensor_stride, size,
                    Until::synchronized);
    }
    synchronize(memory_in(buffer)->device);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
    ggml_backend_buffer_i table = {
        .free_buffer = free_buffer,
        .get_base = [](ggml_backend_buffer_t) { return std::bit_cast<void*>(base_address); },
        .memset_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, std::uint8_t value, std::size_t offset,
                            std::size_t bytes) { fill_bytes(buffer, offset_of(tensor) + offset, value, bytes); },
        .set_tensor = [](ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, std::size_t offset,
                         std::size_t bytes) { write_tensor(tensor, data, offset, bytes, Until::returned); },
        .get_tensor = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, std::size_t offset,
                         std::size_t bytes) { read_tensor(tensor, data, offset, bytes, Until::returned); },
        .get_tensor_2d = read_rows,
        .cpy_tensor = [](ggml_backend_buffer_t, const ggml_tensor* from,
                         ggml_tensor* to) { return copy_tensor(from, to); },
        .clear = [](ggml_backend_buffer_t buffer, std::uint8_t value) { fill_bytes(buffer, 0, value, buffer->size); },
    };
    [](auto& slots) {
        if constexpr (requires { slots.get_tensor_n; }) slots.get_tensor_n = read_tensors;
    }(table);
    ggml_backend_buffer_t buffer = nullptr;
    guarded("allocate a buffer", [&] {
        auto memory = std::make_unique<Memory>(device_of(type), size);
        buffer = host().buffer_init(type, table, memory.get(), size);
        memory.release()->handle = buffer;
    });
    return buffer;
}

}  // namespace

void describe_buffers(Device& device) {
    device.buffer_type = {
        .iface = {
            .get_name = [](ggml_backend_buffer_type_t type) { return device_of(type).name.c_str(); },
            .alloc_buffer = allocate,
            .get_alignment = [](ggml_backend_buffer_type_t) { return tensor_alignment; },
            .get_max_size = [](ggml_backend_buffer_type_t type) { return device_of(type).largest_buffer; },
        },
        .device = &device.handle,
        .context = &device,
    };
}

Memory* memory_in(ggml_backend_buffer_t buffer) {
    const bool is_own = buffer != nullptr && buffer->iface.free_buffer == free_buffer;
    return is_own ? static_cast<Memory*>(buffer->context) : nullptr;
}

Memory& memory_of(const ggml_tensor* tensor, const Device& device) {
    if (tensor->buffer == nullptr || tensor->buffer->buft != &device.buffer_type || tensor->data == nullptr)
        refuse("tensor '{}' is not in a buffer of {}", tensor->name, device.name);
    return *static_cast<Memory*>(tensor->buffer->context);
}

std::size_t offset_of(const ggml_tensor* tensor) {
    return std::bit_cast<std::uintptr_t>(tensor->data) - base_address;
}

}  // namespace keel::ggml
