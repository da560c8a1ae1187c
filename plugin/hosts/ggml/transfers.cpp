#include "hosts/ggml/transfers.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "frontends/ggml/uses.hpp"

namespace keel::ggml {
namespace {

ggml_backend_buffer_t buffer_of(const ggml_tensor* tensor) {
    return root_of(tensor)->buffer;
}

/// The caller holds the device's mutex. After a failure the device no longer uses the host's memory.
template <typename Body>
bool transfer(Memory& memory, const char* doing, const Body& body) {
    if (guarded(doing, body)) return true;
    memory.mark_damaged();
    memory.device.wait();
    return false;
}

/// Each device has a context of its own, so the bytes pass through the target's staging memory.
void copy_across(Memory& source, std::size_t from, Memory& target, std::size_t to, std::size_t bytes) {
    target.prepare_to_change(to, bytes);
    for (std::size_t done = 0; done < bytes; done += Timeline::staging_bytes) {
        Timeline& timeline = target.device.timeline();
        const std::span<std::byte> part = timeline.stage(std::min(Timeline::staging_bytes, bytes - done));
        transfer(source, "read a tensor", [&] { source.read(from + done, part.data(), part.size()); });
        source.device.wait();
        if (source.is_damaged()) fail("earlier work on {} failed", source.device.name);
        timeline.write(target, to + done, part.data(), part.size());
    }
}

}  // namespace

void write_tensor(ggml_tensor* tensor, const void* data, std::size_t offset, std::size_t bytes, Until until) {
    Memory& memory = *memory_in(buffer_of(tensor));
    const std::lock_guard lock(memory.device.mutex);
    transfer(memory, "write a tensor", [&] {
        const std::size_t start = offset_of(tensor) + offset;
        Timeline& timeline = memory.device.timeline();
        if (memory.replace_tiles(start, data, bytes)) return;
        memory.prepare_to_change(start, bytes);
        // A graph's inputs are small, and a copy of them costs less than a wait.
        const bool is_weights = buffer_of(tensor)->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
        if (until == Until::returned && !is_weights && bytes <= Timeline::staging_bytes / 2) {
            const std::span<std::byte> copy = timeline.stage(bytes);
            std::copy_n(static_cast<const std::byte*>(data), bytes, copy.data());
            return timeline.write(memory, start, copy.data(), bytes);
        }
        timeline.write(memory, start, data, bytes);
        until == Until::returned ? timeline.wait() : timeline.queue->flush();
    });
}

void read_tensor(const ggml_tensor* tensor, void* data, std::size_t offset, std::size_t bytes, Until until) {
    Memory& memory = *memory_in(buffer_of(tensor));
    const std::lock_guard lock(memory.device.mutex);
    if (!transfer(memory, "read a tensor", [&] { memory.read(offset_of(tensor) + offset, data, bytes); }))
        spoil(data, bytes);
    if (until == Until::returned) memory.device.wait();
}

void fill_bytes(ggml_backend_buffer_t buffer, std::size_t offset, std::uint8_t value, std::size_t bytes) {
    Memory& memory = *memory_in(buffer);
    const std::lock_guard lock(memory.device.mutex);
    transfer(memory, "fill a buffer", [&] {
        memory.prepare_to_change(offset, bytes);
        memory.device.timeline().fill(memory, offset, std::byte{value}, bytes);
        memory.device.wait();
    });
}

bool copy_tensor(const ggml_tensor* from, ggml_tensor* to) {
    Memory* const source = memory_in(buffer_of(from));
    Memory* const target = memory_in(buffer_of(to));
    if (source == nullptr || target == nullptr) return false;
    const std::size_t bytes = host().nbytes(from);
    Device& device = target->device;
    if (&source->device != &device) {
        const std::scoped_lock both(source->device.mutex, device.mutex);
        transfer(*target, "copy a tensor",
                 [&] { copy_across(*source, offset_of(from), *target, offset_of(to), bytes); });
        return true;
    }
    const std::lock_guard lock(device.mutex);
    const bool overlaps =
        source == target && offset_of(from) < offset_of(to) + bytes && offset_of(to) < offset_of(from) + bytes;
    // The audit's shadows follow only reads and writes.
    if (overlaps || device.audit != nullptr || source->has_packed(offset_of(from), bytes)) return false;
    transfer(*target, "copy a tensor", [&] {
        target->prepare_to_change(offset_of(to), bytes);
        if (source->is_damaged()) fail("earlier work on {} failed", device.name);
        if (bytes != 0) device.timeline().copy(*source, offset_of(from), *target, offset_of(to), bytes);
    });
    return true;
}

void synchronize(Device& device) {
    const std::lock_guard lock(device.mutex);
    device.timeline().synchronize();
}

}  // namespace keel::ggml
