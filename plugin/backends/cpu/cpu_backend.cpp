#include "backends/cpu/cpu_backend.hpp"

#include <algorithm>

#include "base/os.hpp"
#include "base/stopwatch.hpp"

std::uint64_t keel::Buffer::next_serial() {
    static std::atomic<std::uint64_t> count = 0;
    return ++count;
}

namespace keel::cpu {
namespace {

class HostBuffer : public Buffer {
public:
    HostBuffer(std::shared_ptr<std::byte> memory, std::size_t bytes) : Buffer(bytes), data(std::move(memory)) {}
    std::shared_ptr<std::byte> host_memory() const override { return data; }
    std::shared_ptr<std::byte> data;
};

class HostQueue : public Queue {
public:
    void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) override {
        std::copy_n(static_cast<const std::byte*>(data), bytes, buffer.host_memory().get() + offset);
    }
    void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) override {
        std::fill_n(buffer.host_memory().get() + offset, bytes, value);
    }
    void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) override {
        std::copy_n(map(buffer, Access::read).get() + offset, bytes, static_cast<std::byte*>(data));
    }
    void copy(Buffer& from, Buffer& to, std::size_t bytes) override { write(to, 0, from.host_memory().get(), bytes); }
    std::shared_ptr<std::byte> map(Buffer& buffer, Access /*access*/) override {
        return static_cast<HostBuffer&>(buffer).data;
    }
    std::optional<int> finish() override { return std::nullopt; }
};

/// A range of a buffer that an op needs, and then the map that holds it.
struct Part {
    Buffer* buffer = nullptr;
    ByteRange range;
    Access access = Access::read;
    std::shared_ptr<std::byte> mapped;

    bool overlaps(const Part& other) const {
        return buffer == other.buffer && range.first < other.range.end && other.range.first < range.end;
    }
};

/// Memory that the host shares costs nothing to map, so it takes one map for the whole buffer.
Part part_of(Buffer* buffer, const ByteRange& range, Access access) {
    if (buffer == nullptr) return {};
    if (buffer->host_memory()) return {buffer, {0, std::max<std::size_t>(buffer->size(), 1)}, access};
    return {buffer, {range.first, std::min(range.end, buffer->size())}, access};
}

/// Parts that overlap become one, since OpenCL lets no map overlap one that writes.
std::vector<Part> map_parts(std::vector<Part> parts, Queue& queue) {
    std::erase_if(parts, [](const Part& part) { return part.range.first >= part.range.end; });
    std::ranges::stable_sort(parts, {}, [](const Part& part) { return part.range.first; });
    std::vector<Part> joined;
    for (const Part& part : parts) {
        const auto earlier = std::ranges::find_if(joined, [&](const Part& other) { return other.overlaps(part); });
        Part& whole = earlier == joined.end() ? joined.emplace_back(part) : *earlier;
        whole.range.end = std::max(whole.range.end, part.range.end);
        if (part.access == Access::update) whole.access = Access::update;
    }
    for (Part& part : joined)
        part.mapped = queue.map_part(*part.buffer, part.access, part.range.first, part.range.end - part.range.first);
    return joined;
}

}  // namespace

HostTask::HostTask(Choice made, const KernelDesc& op, Body body)
    : Task(std::move(made)), footprint_(footprint_of(op)), body_(std::move(body)) {}

void HostTask::run(Queue& queue, const Bindings& bindings) {
    std::vector<Part> parts = {part_of(bindings.output, footprint_.output, Access::update),
                               part_of(bindings.weights, footprint_.weights, Access::read),
                               part_of(bindings.tallies, {0, SIZE_MAX}, Access::update)};
    const std::size_t first_input = parts.size();
    for (std::size_t i = 0; i < bindings.inputs.size(); ++i)
        parts.push_back(part_of(bindings.inputs[i], footprint_.inputs.at(i), Access::read));
    const std::vector<Part> maps = map_parts(parts, queue);

    // Views count from the start of their buffer, which may lie before the map.
    const auto start_of = [&](const Part& part) -> std::byte* {
        const auto map = std::ranges::find_if(maps, [&](const Part& other) { return other.overlaps(part); });
        return map == maps.end() ? nullptr : map->mapped.get() - map->range.first;
    };
    Pointers pointers{.weights = start_of(parts[1]), .output = start_of(parts[0])};
    pointers.stages.tallies = reinterpret_cast<Tallies*>(start_of(parts[2]));
    for (std::size_t i = first_input; i < parts.size(); ++i) pointers.inputs.push_back(start_of(parts[i]));
    const Stopwatch stopwatch;
    body_(pointers);
    queue.step_times[bindings.step] += stopwatch.milliseconds();
}

std::unique_ptr<Task> fallback_task(const KernelDesc& op, const Arithmetic& arithmetic,
                                    std::vector<Rejection> rejected) {
    return std::make_unique<HostTask>(Choice{"cpu", std::string(fallback_kernel), arithmetic, std::move(rejected)}, op,
                                      [op, arithmetic](const Pointers& pointers) { run(op, arithmetic, pointers); });
}

std::unique_ptr<Buffer> CpuBackend::allocate(std::size_t bytes) {
    return std::make_unique<HostBuffer>(os::allocate(bytes), bytes);
}
std::unique_ptr<Buffer> CpuBackend::wrap(std::byte* memory, std::size_t bytes) {
    return std::make_unique<HostBuffer>(std::shared_ptr<std::byte>(memory, [](std::byte*) {}), bytes);
}
std::unique_ptr<Queue> CpuBackend::create_queue(bool /*profiling*/) {
    return std::make_unique<HostQueue>();
}

std::unique_ptr<Task> CpuBackend::prepare(const KernelDesc& op, const std::vector<std::string>& /*forced*/) {
    return fallback_task(op, fallback_arithmetic(op));
}

}  // namespace keel::cpu
