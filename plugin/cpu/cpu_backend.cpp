#include "cpu/cpu_backend.hpp"

#include <algorithm>

#include "base/os.hpp"
#include "base/stopwatch.hpp"

namespace keel::cpu {
namespace {

class HostBuffer : public Buffer {
public:
    explicit HostBuffer(std::size_t bytes) : Buffer(bytes), data(os::allocate(bytes)) {}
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

}  // namespace

void HostTask::run(Queue& queue, const Bindings& bindings) {
    std::map<Buffer*, std::shared_ptr<std::byte>> mapped;
    const auto map = [&](Buffer* buffer, Access access) {
        auto& memory = mapped[buffer];
        if (!memory && buffer != nullptr) memory = queue.map(*buffer, access);
        return memory.get();
    };
    Pointers pointers;
    pointers.output = map(bindings.output, Access::update);
    pointers.weights = map(bindings.weights, Access::read);
    pointers.stages.tallies = reinterpret_cast<Tallies*>(map(bindings.tallies, Access::update));
    for (Buffer* input : bindings.inputs) pointers.inputs.push_back(map(input, Access::read));
    const Stopwatch stopwatch;
    body_(pointers);
    queue.step_times[bindings.step] += stopwatch.milliseconds();
}

std::unique_ptr<Task> fallback_task(const OpDesc& op, const Arithmetic& arithmetic, std::vector<Rejection> rejected) {
    return std::make_unique<HostTask>(Choice{"cpu", std::string(fallback_kernel), arithmetic, std::move(rejected)},
                                      [op, arithmetic](const Pointers& pointers) { run(op, arithmetic, pointers); });
}

std::unique_ptr<Buffer> CpuBackend::allocate(std::size_t bytes) {
    return std::make_unique<HostBuffer>(bytes);
}
std::unique_ptr<Queue> CpuBackend::create_queue(bool /*profiling*/) {
    return std::make_unique<HostQueue>();
}

std::unique_ptr<Task> CpuBackend::prepare(const OpDesc& op, const std::vector<std::string>& /*forced*/) {
    return fallback_task(op, fallback_arithmetic(op));
}

}  // namespace keel::cpu
