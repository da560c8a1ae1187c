#include "backends/ocl/pinned.hpp"

#include "backends/ocl/commands.hpp"
#include "backends/ocl/programs.hpp"
#include "base/errors.hpp"

namespace keel::ocl {
namespace {

constexpr std::size_t pinned_alignment = 128;

struct Mapping {
    Mapping() = default;
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    /// Nobody could mend a failure here.
    ~Mapping() {
        if (memory == nullptr || drivers_were_forked()) return;
        clEnqueueUnmapMemObject(queue(), buffer(), memory, 0, nullptr, nullptr);
        clFinish(queue());
    }

    Owned<cl::CommandQueue> queue;
    Owned<cl::Buffer> buffer;
    void* memory = nullptr;
};

}  // namespace

std::shared_ptr<std::byte> allocate_pinned(const Device& device, std::size_t bytes) {
    check_not_forked();
    const auto mapping = std::make_shared<Mapping>();
    std::size_t room = bytes + pinned_alignment;
    cl_int status = CL_SUCCESS;
    mapping->queue = cl::CommandQueue(device.context, device.handle, 0, &status);
    device.check(status, "create a queue");
    mapping->buffer = cl::Buffer(device.context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, room, nullptr, &status);
    device.check(status, fmt::format("allocate {} bytes of pinned memory", bytes));
    std::vector<Command> commands(1);
    commands[0].action = "map pinned memory";
    mapping->memory = mapping->queue.enqueueMapBuffer(mapping->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, room,
                                                      nullptr, &commands[0].event, &status);
    device.check(status, commands[0].action);
    check_outcomes(device, commands);
    void* start = mapping->memory;
    return {mapping, static_cast<std::byte*>(std::align(pinned_alignment, bytes, start, room))};
}

}  // namespace keel::ocl
