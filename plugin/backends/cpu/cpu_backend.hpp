// The `cpu` device, and the task by which any device runs one op on the host.
#pragma once

#include "backends/backend.hpp"
#include "backends/cpu/fallback.hpp"
#include "backends/cpu/footprint.hpp"

namespace keel::cpu {

inline constexpr std::string_view fallback_kernel = "cpu_fallback";

/// Maps what an op reaches of its buffers, whichever device holds them, and runs a function on that.
class HostTask : public Task {
public:
    using Body = std::function<void(const Pointers&)>;
    HostTask(Choice made, const KernelDesc& op, Body body);
    void run(Queue& queue, const Bindings& bindings) override;

private:
    Footprint footprint_;
    Body body_;
};

std::unique_ptr<Task> fallback_task(const KernelDesc& op, const Arithmetic& arithmetic,
                                    std::vector<Rejection> rejected = {});

class CpuBackend : public Backend {
public:
    std::string name() const override { return "cpu"; }
    std::unique_ptr<Buffer> allocate(std::size_t bytes) override;
    std::unique_ptr<Buffer> wrap(std::byte* memory, std::size_t bytes) override;
    std::unique_ptr<Queue> create_queue(bool profiling) override;
    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override;
};

}  // namespace keel::cpu
