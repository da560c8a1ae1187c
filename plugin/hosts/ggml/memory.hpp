// A buffer of the host's. Weights are packed where they lie, and whoever else looks sees the bytes that were written.
#pragma once

#include <set>

#include "hosts/ggml/device.hpp"
#include "runtime/place.hpp"

namespace keel::ggml {

/// But for the constructor and the destructor, the caller holds the device's mutex alone.
class Memory {
public:
    Memory(Device& owner, std::size_t bytes);
    ~Memory();
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;

    void write(std::size_t offset, const void* data, std::size_t bytes);
    void read(std::size_t offset, void* data, std::size_t bytes);
    void fill(std::size_t offset, std::byte value, std::size_t bytes);
    void mark_damaged();

    bool is_packed(std::size_t offset) const { return packed_.contains(offset); }

    /// `layout` has whole tiles. False for a place that was read or changed in its source's form after it was packed.
    bool pack(std::size_t offset, const WeightLayout& layout);

    /// Puts back every matrix that reaches into these bytes.
    void unpack(std::size_t offset, std::size_t bytes);

    Device& device;
    const std::unique_ptr<Buffer> buffer;

    /// The storage of all its packed weights, by which the passes know that they can be joined.
    const std::shared_ptr<const Storage> weights;

private:
    using Convert = std::function<void(const WeightLayout& part, const std::byte* from, std::byte* to)>;

    std::vector<std::size_t> packed_within(std::size_t offset, std::size_t bytes) const;
    void convert(std::size_t offset, const WeightLayout& layout, const Convert& change);
    bool pack_on_device(std::size_t offset, const WeightLayout& layout);
    void prepare_to_change(std::size_t offset, std::size_t bytes);

    std::map<std::size_t, WeightLayout> packed_;
    std::set<std::size_t> stays_unpacked_;
    bool is_damaged_ = false;
};

/// Fills in the device's buffer type.
void describe_buffers(Device& device);

/// Refuses a tensor that is not in a buffer of this device.
Memory& memory_of(const ggml_tensor* tensor, const Device& device);
std::size_t offset_of(const ggml_tensor* tensor);

}  // namespace keel::ggml
