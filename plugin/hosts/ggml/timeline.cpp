#include "hosts/ggml/timeline.hpp"

#include <algorithm>
#include <utility>

#include "frontends/ggml/uses.hpp"
#include "hosts/ggml/memory.hpp"

namespace keel::ggml {

std::span<std::byte> Timeline::stage(std::size_t bytes) {
    constexpr std::size_t cache_line = 64;
    if (!staging_) staging_ = device_.allocate_on_host(staging_bytes);
    if (bytes > staging_bytes - staged_) wait();
    const std::size_t end = (staged_ + bytes + cache_line - 1) / cache_line * cache_line;
    return {staging_.get() + std::exchange(staged_, end), bytes};
}

void Timeline::write(Memory& memory, std::size_t offset, const void* data, std::size_t bytes) {
    const std::less<const void*> is_before;
    const bool is_staged = staging_ && !is_before(data, staging_.get()) && is_before(data, staging_.get() + staged_);
    batch_.is_awaited |= !is_staged;
    batch_.memories.insert(&memory);
    queue->write(*memory.buffer, offset, data, bytes);
}

void Timeline::read(Memory& memory, std::size_t offset, void* data, std::size_t bytes) {
    batch_.is_awaited = true;
    batch_.memories.insert(&memory);
    batch_.reads.emplace_back(static_cast<std::byte*>(data), bytes);
    queue->read(*memory.buffer, offset, data, bytes);
}

void Timeline::fill(Memory& memory, std::size_t offset, std::byte value, std::size_t bytes) {
    batch_.is_awaited = true;
    batch_.memories.insert(&memory);
    queue->fill(*memory.buffer, offset, value, bytes);
}

void Timeline::copy(Memory& from, std::size_t from_offset, Memory& to, std::size_t to_offset, std::size_t bytes) {
    batch_.is_awaited = true;
    batch_.memories.insert({&from, &to});
    queue->copy_part(*from.buffer, from_offset, *to.buffer, to_offset, bytes);
}

void Timeline::make_way_for(const ggml_cgraph& graph) {
    const auto is_own = [&](const Memory* memory) {
        const auto is_there = [&](const ggml_tensor* node) { return node->buffer == memory->handle; };
        return memory->is_compute() && std::ranges::any_of(nodes_of(graph), is_there);
    };
    if (batch_.graph != nullptr || !batch_.reads.empty() || !std::ranges::all_of(batch_.memories, is_own)) wait();
}

void Timeline::add_graph(Request& request, const std::set<Memory*>& written) {
    batch_.graph = &request;
    batch_.is_awaited = true;
    batch_.memories.insert(written.begin(), written.end());
}

void Timeline::wait() noexcept {
    staged_ = 0;
    if (batch_.graph == nullptr && batch_.memories.empty()) return;
    const Batch batch = std::exchange(batch_, {});
    ++number_;
    const auto finish = [&] {
        if (batch.graph != nullptr) {
            batch.graph->finish();
        } else {
            queue->finish();
        }
    };
    if (guarded(batch.graph != nullptr ? "finish a graph" : "finish a transfer", finish)) return;
    for (Memory* memory : batch.memories) memory->mark_damaged();
    for (const std::span<std::byte> read : batch.reads) spoil(read.data(), read.size());
}

void Timeline::synchronize() noexcept {
    if (batch_.is_awaited) wait();
}

}  // namespace keel::ggml
