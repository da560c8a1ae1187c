// A buffer of the host's. Weights are packed where they lie, and whoever else looks sees the bytes that were written.
#pragma once

#include <set>

#include "hosts/ggml/device.hpp"
#include "runtime/place.hpp"

namespace keel::ggml {

inline constexpr std::size_t tensor_alignment = 128;

inline Device& device_of(ggml_backend_dev_t handle) {
    return *static_cast<Device*>(handle->context);
}

inline Device& device_of(ggml_backend_buffer_type_t type) {
    return *static_cast<Device*>(type->context);
}

/// Each tile takes the place of its own rows, so tiles can be converted a few at a time.
void for_each_run(const WeightLayout& layout, std::int64_t first_tile, std::int64_t end_tile, std::int64_t run_bytes,
                  const std::function<void(const WeightLayout& part, std::size_t start)>& body);

/// But for the constructor and the destructor, the caller holds the device's mutex.
class Memory {
public:
    Memory(Device& owner, std::size_t bytes);
    ~Memory();
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;

    /// The bytes are there after the device's next wait. It refuses a damaged buffer.
    void read(std::size_t offset, void* data, std::size_t bytes);

    /// It comes before each write that knows nothing of packed weights.
    void prepare_to_change(std::size_t offset, std::size_t bytes);

    /// Where the bytes are some whole tiles of packed weights, such as an expert in a cache, writes and packs them.
    bool replace_tiles(std::size_t offset, const void* data, std::size_t bytes);

    void mark_damaged();
    bool is_damaged() const { return is_damaged_; }

    /// Whether the host's allocator gives it out anew for each graph.
    bool is_compute() const { return handle->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE; }

    bool has_packed(std::size_t offset, std::size_t bytes) const { return !packed_within(offset, bytes).empty(); }
    bool is_packed(std::size_t offset) const { return packed_.contains(offset); }

    /// `layout` has whole tiles. False for a place that was read or changed in its source's form after it was packed.
    bool pack(std::size_t offset, const WeightLayout& layout);

    /// Puts back every matrix that reaches into these bytes.
    void unpack(std::size_t offset, std::size_t bytes);

    Device& device;
    ggml_backend_buffer_t handle = nullptr;
    const std::unique_ptr<Buffer> buffer;

    /// The storage of all its packed weights, by which the passes know that they can be joined.
    const std::shared_ptr<const Storage> weights;

private:
    using Convert = std::function<void(const WeightLayout& part, const std::byte* from, std::byte* to)>;

    std::vector<std::size_t> packed_within(std::size_t offset, std::size_t bytes) const;
    void convert(std::size_t offset, const WeightLayout& layout, const Convert& change);
    void pack_in_place(std::size_t offset, const WeightLayout& layout);

    std::map<std::size_t, WeightLayout> packed_;
    std::set<std::size_t> stays_unpacked_;
    bool is_damaged_ = false;
};

/// These fill in the device's buffer types.
void describe_buffers(Device& device);
void describe_host_buffers(Device& device);

/// Null for a buffer that is not on one of Keel's devices.
Memory* memory_in(ggml_backend_buffer_t buffer);

/// Refuses a tensor that is not in a buffer of this device.
Memory& memory_of(const ggml_tensor* tensor, const Device& device);
std::size_t offset_of(const ggml_tensor* tensor);

}  // namespace keel::ggml
