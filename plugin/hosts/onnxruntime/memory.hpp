// The host's tensors on a GPU. It knows them by addresses, and OpenCL has none, so each buffer gets a made-up range.
#pragma once

#include <mutex>

#include "backends/backend.hpp"
#include "hosts/onnxruntime/host.hpp"

namespace keel::ort {

class DeviceMemory {
public:
    struct Location {
        std::shared_ptr<Buffer> buffer;
        std::size_t offset = 0;
    };

    /// `open` is called if memory is asked for before any session has a backend.
    explicit DeviceMemory(std::function<std::shared_ptr<Backend>()> open) : open_(std::move(open)) {}

    /// Later buffers belong to the context of this backend, which is a new one after the device was lost.
    void use(const std::shared_ptr<Backend>& backend);

    void* allocate(std::size_t bytes);
    void release(const void* address);
    void drop_idle_buffers();

    /// The host plans many tensors into one allocation, so `address` may lie anywhere in one.
    Location find(const void* address, std::size_t bytes, const Backend& user) const;

    /// A copy has ended when `finish` has, or when the transfer is destroyed.
    class Transfer {
    public:
        explicit Transfer(DeviceMemory& memory);

        void copy(const HostTensor& from, const HostTensor& to);
        void finish();

    private:
        DeviceMemory& memory_;
        std::shared_ptr<Backend> backend_;
        std::unique_ptr<Queue> queue_;
    };

private:
    struct Allocation {
        std::shared_ptr<Backend> backend;
        std::shared_ptr<Buffer> buffer;
        bool is_idle = false;
    };

    const std::shared_ptr<Backend>& backend();
    void drop_idle_beyond(std::size_t most_bytes, std::size_t most_buffers);

    std::function<std::shared_ptr<Backend>()> open_;
    mutable std::mutex mutex_;
    std::shared_ptr<Backend> backend_;
    std::map<std::uintptr_t, Allocation> allocations_;
    std::vector<std::uintptr_t> idle_;  ///< in the order of their release
    std::vector<std::unique_ptr<Queue>> idle_queues_;
};

/// One device's memory, as one copy of ONNX Runtime sees it.
class Allocator : public OrtAllocator {
public:
    Allocator(const Host& host, DeviceMemory& of_device, int device_number);

    const Host& host;
    DeviceMemory& memory;
    const Owned<OrtMemoryInfo> info;
    const OrtMemoryDevice* const device;
};

/// Copies between the host and the devices of these allocators, and within each.
class DataTransfer : public OrtDataTransferImpl {
public:
    DataTransfer(const Host& host, std::vector<const Allocator*> allocators);

private:
    /// Null for any other memory.
    DeviceMemory* memory_of(const OrtMemoryDevice* device) const;
    bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const;
    void copy(const OrtValue** sources, OrtValue** targets, std::size_t count) const;

    const Host& host_;
    std::vector<const Allocator*> allocators_;
};

}  // namespace keel::ort
