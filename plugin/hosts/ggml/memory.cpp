#include "hosts/ggml/memory.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/packing.hpp"
#include "backends/ocl/device_packing.hpp"

namespace keel::ggml {
namespace {

// No more of a matrix is ever in memory twice.
constexpr std::int64_t bytes_at_a_time = std::int64_t{2} << 20;

/// Each tile takes the place of its own rows, so tiles can be converted a few at a time.
void for_each_run(const WeightLayout& layout, std::int64_t first_tile, std::int64_t end_tile,
                  const std::function<void(const WeightLayout& part, std::size_t start)>& body) {
    const std::int64_t step = ceil_div(bytes_at_a_time, layout.tile_bytes());
    for (std::int64_t tile = first_tile; tile < end_tile; tile += step) {
        WeightLayout part = layout;
        part.columns = std::min(step, end_tile - tile) * packed_columns;
        body(part, static_cast<std::size_t>(tile * layout.tile_bytes()));
    }
}

}  // namespace

Memory::Memory(Device& owner, std::size_t bytes)
    : device(owner), buffer(owner.backend().allocate(bytes)), weights(in_buffer(*buffer, 0, bytes, {}).storage) {
    // A GPU's driver may look for the memory only when it is first used.
    const std::lock_guard lock(device.mutex);
    fill(0, std::byte{0}, std::min<std::size_t>(bytes, 1));
    device.allocated += bytes;
}

Memory::~Memory() {
    const std::lock_guard lock(device.mutex);
    device.drop_programs();
    device.allocated -= buffer->size();
    if (is_damaged_) --device.damaged_buffers;
}

void Memory::mark_damaged() {
    if (!std::exchange(is_damaged_, true)) ++device.damaged_buffers;
}

std::vector<std::size_t> Memory::packed_within(std::size_t offset, std::size_t bytes) const {
    std::vector<std::size_t> starts;
    auto entry = packed_.upper_bound(offset);
    if (entry != packed_.begin()) --entry;
    for (; bytes != 0 && entry != packed_.end() && entry->first < offset + bytes; ++entry) {
        if (entry->first + entry->second.bytes() > offset) starts.push_back(entry->first);
    }
    return starts;
}

void Memory::convert(std::size_t offset, const WeightLayout& layout, const Convert& change) try {
    device.drop_programs();
    Queue& queue = device.transfers();
    std::vector<std::byte> before;
    std::vector<std::byte> after;
    for_each_run(layout, 0, layout.tiles(), [&](const WeightLayout& part, std::size_t start) {
        before.resize(part.bytes());
        after.resize(part.bytes());
        queue.read(*buffer, offset + start, before.data(), before.size());
        queue.finish();
        change(part, before.data(), after.data());
        queue.write(*buffer, offset + start, after.data(), after.size());
        queue.finish();
    });
} catch (...) {
    mark_damaged();
    throw;
}

bool Memory::pack_on_device(std::size_t offset, const WeightLayout& layout) try {
    device.drop_programs();
    return ocl::DevicePacker(device.backend(), device.transfers()).pack_in_place(layout, *buffer, offset);
} catch (...) {
    mark_damaged();
    throw;
}

bool Memory::pack(std::size_t offset, const WeightLayout& layout) {
    if (is_packed(offset) && packed_.at(offset) == layout) return true;
    unpack(offset, layout.bytes());
    if (stays_unpacked_.contains(offset)) return false;
    if (!pack_on_device(offset, layout)) {
        convert(offset, layout, [](const WeightLayout& part, const std::byte* rows, std::byte* tiles) {
            cpu::pack(cpu::rows_as_source(part.codes, part.columns, part.depth, rows), part, tiles);
        });
    }
    packed_[offset] = layout;
    return true;
}

void Memory::unpack(std::size_t offset, std::size_t bytes) {
    for (const std::size_t start : packed_within(offset, bytes)) {
        convert(start, packed_.at(start), cpu::unpack);
        packed_.erase(start);
        stays_unpacked_.insert(start);
    }
}

/// A matrix that is replaced whole is forgotten, and may be packed again.
void Memory::prepare_to_change(std::size_t offset, std::size_t bytes) {
    for (const std::size_t start : packed_within(offset, bytes)) {
        if (start < offset || start + packed_.at(start).bytes() > offset + bytes) continue;
        packed_.erase(start);
        device.drop_programs();
    }
    unpack(offset, bytes);
}

void Memory::write(std::size_t offset, const void* data, std::size_t bytes) {
    prepare_to_change(offset, bytes);
    device.transfers().write(*buffer, offset, data, bytes);
    device.transfers().finish();
}

void Memory::fill(std::size_t offset, std::byte value, std::size_t bytes) {
    prepare_to_change(offset, bytes);
    device.transfers().fill(*buffer, offset, value, bytes);
    device.transfers().finish();
}

void Memory::read(std::size_t offset, void* data, std::size_t bytes) {
    Queue& queue = device.transfers();
    queue.read(*buffer, offset, data, bytes);
    queue.finish();
    for (const std::size_t matrix : packed_within(offset, bytes)) {
        const WeightLayout& layout = packed_.at(matrix);
        const auto first = static_cast<std::int64_t>(std::max(offset, matrix) - matrix);
        const auto end = static_cast<std::int64_t>(std::min(offset + bytes - matrix, layout.bytes()));
        for_each_run(layout, first / layout.tile_bytes(), ceil_div(end, layout.tile_bytes()),
                     [&](const WeightLayout& part, std::size_t start) {
                         std::vector<std::byte> tiles(part.bytes());
                         std::vector<std::byte> rows(part.bytes());
                         start += matrix;
                         queue.read(*buffer, start, tiles.data(), tiles.size());
                         queue.finish();
                         cpu::unpack(part, tiles.data(), rows.data());
                         const std::size_t from = std::max(start, offset);
                         std::copy_n(rows.data() + (from - start), std::min(start + rows.size(), offset + bytes) - from,
                                     static_cast<std::byte*>(data) + (from - offset));
                     });
    }
}

}  // namespace keel::ggml
