#include "hosts/ggml/memory.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/packing.hpp"
#include "backends/ocl/device_packing.hpp"
#include "base/errors.hpp"

namespace keel::ggml {
namespace {

// No more of a matrix is ever in memory twice.
constexpr std::int64_t bytes_at_a_time = std::int64_t{2} << 20;

std::unique_ptr<Buffer> allocate(Device& device, std::size_t bytes) {
    const std::lock_guard lock(device.mutex);
    return device.allocate(bytes);
}

}  // namespace

void for_each_run(const WeightLayout& layout, std::int64_t first_tile, std::int64_t end_tile, std::int64_t run_bytes,
                  const std::function<void(const WeightLayout& part, std::size_t start)>& body) {
    const std::int64_t step = ceil_div(run_bytes, layout.tile_bytes());
    for (std::int64_t tile = first_tile; tile < end_tile; tile += step) {
        WeightLayout part = layout;
        part.columns = std::min(step, end_tile - tile) * packed_columns;
        body(part, static_cast<std::size_t>(tile * layout.tile_bytes()));
    }
}

Memory::Memory(Device& owner, std::size_t bytes)
    : device(owner), buffer(allocate(owner, bytes)), weights(in_buffer(*buffer, 0, bytes, {}).storage) {
    device.allocated += bytes;
}

Memory::~Memory() {
    const std::lock_guard lock(device.mutex);
    device.drop_programs();
    device.packed_copies = {};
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
    device.wait();
    Queue& queue = *device.timeline().queue;
    std::vector<std::byte> before;
    std::vector<std::byte> after;
    for_each_run(layout, 0, layout.tiles(), bytes_at_a_time, [&](const WeightLayout& part, std::size_t start) {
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

void Memory::pack_in_place(std::size_t offset, const WeightLayout& layout) try {
    device.wait();
    if (ocl::DevicePacker(device.backend(), *device.timeline().queue).pack_in_place(layout, *buffer, offset)) return;
    convert(offset, layout, [](const WeightLayout& part, const std::byte* rows, std::byte* tiles) {
        cpu::pack(cpu::rows_as_source(part.codes, part.columns, part.depth, rows), part, tiles);
    });
} catch (...) {
    mark_damaged();
    throw;
}

bool Memory::pack(std::size_t offset, const WeightLayout& layout) {
    if (is_packed(offset) && packed_.at(offset) == layout) return true;
    unpack(offset, layout.bytes());
    if (stays_unpacked_.contains(offset)) return false;
    device.drop_programs();
    pack_in_place(offset, layout);
    packed_[offset] = layout;
    return true;
}

void Memory::unpack(std::size_t offset, std::size_t bytes) {
    for (const std::size_t start : packed_within(offset, bytes)) {
        device.drop_programs();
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

bool Memory::replace_tiles(std::size_t offset, const void* data, std::size_t bytes) {
    const std::vector<std::size_t> starts = packed_within(offset, bytes);
    if (starts.size() != 1 || starts[0] > offset) return false;
    WeightLayout part = packed_.at(starts[0]);
    const auto tile = static_cast<std::size_t>(part.tile_bytes());
    const std::size_t first = offset - starts[0];
    if (first % tile != 0 || bytes % tile != 0 || bytes == part.bytes() || first + bytes > part.bytes()) return false;
    part.columns = static_cast<std::int64_t>(bytes / tile) * packed_columns;
    device.timeline().write(*this, offset, data, bytes);
    pack_in_place(offset, part);
    return true;
}

void Memory::read(std::size_t offset, void* data, std::size_t bytes) {
    const auto check = [&] {
        if (is_damaged_) fail("earlier work on {} failed", device.name);
    };
    check();
    device.timeline().read(*this, offset, data, bytes);
    if (!has_packed(offset, bytes)) return;
    device.wait();
    check();
    Queue& queue = *device.timeline().queue;
    for (const std::size_t matrix : packed_within(offset, bytes)) {
        const WeightLayout& layout = packed_.at(matrix);
        const auto first = static_cast<std::int64_t>(std::max(offset, matrix) - matrix);
        const auto end = static_cast<std::int64_t>(std::min(offset + bytes - matrix, layout.bytes()));
        for_each_run(layout, first / layout.tile_bytes(), ceil_div(end, layout.tile_bytes()), bytes_at_a_time,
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
