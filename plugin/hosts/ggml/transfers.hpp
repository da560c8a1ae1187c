// The host's reads, writes and copies of tensors, which its buffers and its backends both offer.
// None throws. One that fails damages its buffer, and spoils what it was to read.
#pragma once

#include "hosts/ggml/memory.hpp"

namespace keel::ggml {

/// When the host has its own memory back: as the call returns, or once it has synchronised.
enum class Until { returned, synchronized };

/// The tensor is in a buffer of one of Keel's devices.
void write_tensor(ggml_tensor* tensor, const void* data, std::size_t offset, std::size_t bytes, Until until);
void read_tensor(const ggml_tensor* tensor, void* data, std::size_t offset, std::size_t bytes, Until until);
void fill_bytes(ggml_backend_buffer_t buffer, std::size_t offset, std::uint8_t value, std::size_t bytes);

/// Within a device, or between two of Keel's. False where it is left to the host, which reads and writes.
/// Nothing waits for the target, whose later work sees the copy.
bool copy_tensor(const ggml_tensor* from, ggml_tensor* to);

/// Ends all that the host has given to the device.
void synchronize(Device& device);

}  // namespace keel::ggml
