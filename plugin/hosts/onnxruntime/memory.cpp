#include "hosts/onnxruntime/memory.hpp"

#include "base/text.hpp"

namespace keel::ort {
namespace {

// No process has memory here, so code that takes such an address for the host's fails at once.
constexpr std::uintptr_t first_address = UINTPTR_MAX / 4 + 1;
constexpr std::size_t page = 4096;

// The host allocates a run's tensors anew each time. With the buffers of the last run, Keel replays its launches.
constexpr std::size_t most_idle_bytes = std::size_t{256} << 20;
constexpr std::size_t most_idle_buffers = 512;

Allocator& self(const OrtAllocator* allocator) {
    return *static_cast<Allocator*>(const_cast<OrtAllocator*>(allocator));
}

/// The host's allocators have no status, so the cause goes to standard error.
void* ORT_API_CALL allocate_or_null(OrtAllocator* allocator, std::size_t bytes) noexcept {
    try {
        return bytes != 0 ? self(allocator).memory.allocate(bytes) : nullptr;
    } catch (const std::exception& error) {
        warn_once("allocator", fmt::format("ONNX Runtime gets no memory on the device: {}", error.what()));
        return nullptr;
    }
}

}  // namespace

const std::shared_ptr<Backend>& DeviceMemory::backend() {
    if (!backend_) backend_ = open_();
    return backend_;
}

void DeviceMemory::use(const std::shared_ptr<Backend>& backend) {
    const std::lock_guard lock(mutex_);
    if (backend_ && backend_->opencl_device() == backend->opencl_device()) return;
    drop_idle_beyond(0, 0);
    idle_queues_.clear();
    backend_ = backend;
}

void* DeviceMemory::allocate(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const std::size_t largest = backend()->largest_buffer();
    if (bytes > largest) fail("a tensor has {} bytes, and the device's largest buffer {}", bytes, largest);
    const std::size_t size = std::min(with_headroom(bytes), largest);

    // The lowest that fits, so that the same requests get the same buffers in whatever order they were released.
    std::uintptr_t address = UINTPTR_MAX;
    for (const std::uintptr_t idle : idle_) {
        if (allocations_.at(idle).buffer->size() == size) address = std::min(address, idle);
    }
    if (std::erase(idle_, address) == 0) {
        std::shared_ptr<Buffer> buffer;
        try {
            buffer = backend_->allocate(size);
        } catch (const NoMemory&) {
            drop_idle_beyond(0, 0);
            buffer = backend_->allocate(size);
        }
        const auto last = allocations_.rbegin();
        address =
            last == allocations_.rend() ? first_address : last->first + (last->second.buffer->size() / page + 1) * page;
        allocations_[address] = {backend_, std::move(buffer)};
    }
    allocations_.at(address).is_idle = false;
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): it is never read through
}

void DeviceMemory::release(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto found = allocations_.find(reinterpret_cast<std::uintptr_t>(address));
    if (found == allocations_.end() || found->second.is_idle) return;
    if (found->second.backend != backend_ || found->second.buffer->size() > most_idle_bytes) {
        allocations_.erase(found);
        return;
    }
    found->second.is_idle = true;
    idle_.push_back(found->first);
    drop_idle_beyond(most_idle_bytes, most_idle_buffers);
}

void DeviceMemory::drop_idle_buffers() {
    const std::lock_guard lock(mutex_);
    drop_idle_beyond(0, 0);
}

void DeviceMemory::drop_idle_beyond(std::size_t most_bytes, std::size_t most_buffers) {
    std::size_t bytes = 0;
    std::size_t kept = 0;
    for (; kept < std::min(idle_.size(), most_buffers); ++kept) {
        bytes += allocations_.at(idle_[idle_.size() - 1 - kept]).buffer->size();
        if (bytes > most_bytes) break;
    }
    const auto end = idle_.end() - static_cast<std::ptrdiff_t>(kept);
    std::for_each(idle_.begin(), end, [&](std::uintptr_t address) { allocations_.erase(address); });
    idle_.erase(idle_.begin(), end);
}

DeviceMemory::Location DeviceMemory::find(const void* address, std::size_t bytes, const Backend& user) const {
    if (address == nullptr) throw NoMemory(fmt::format("the device has no memory for a tensor of {} bytes", bytes));
    const std::lock_guard lock(mutex_);
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    if (const auto after = allocations_.upper_bound(start); after != allocations_.begin()) {
        const auto& [first, allocation] = *std::prev(after);
        const std::size_t offset = start - first;
        if (!allocation.is_idle && offset <= allocation.buffer->size() && bytes <= allocation.buffer->size() - offset) {
            if (allocation.backend->opencl_device() != user.opencl_device())
                refuse("a tensor and its session were not both made since {} was lost", user.name());
            return {allocation.buffer, offset};
        }
    }
    refuse("a tensor of {} bytes at {} lies in no memory of {}", bytes, address, user.name());
}

DeviceMemory::Transfer::Transfer(DeviceMemory& memory) : memory_(memory) {
    const std::lock_guard lock(memory.mutex_);
    backend_ = memory.backend();
    if (memory.idle_queues_.empty()) memory.idle_queues_.push_back(backend_->create_queue(false));
    queue_ = std::move(memory.idle_queues_.back());
    memory.idle_queues_.pop_back();
}

void DeviceMemory::Transfer::copy(const HostTensor& from, const HostTensor& to) {
    if (from.data_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) refuse("a device of Keel's holds no strings");
    if (from.bytes != to.bytes) refuse("a tensor of {} bytes cannot be copied to one of {}", from.bytes, to.bytes);
    if (from.bytes == 0 || from.data == to.data) return;
    const Location source = from.is_on_device ? memory_.find(from.data, from.bytes, *backend_) : Location();
    const Location target = to.is_on_device ? memory_.find(to.data, to.bytes, *backend_) : Location();
    if (!from.is_on_device) return queue_->write(*target.buffer, target.offset, from.data, from.bytes);
    if (!to.is_on_device) return queue_->read(*source.buffer, source.offset, to.data, to.bytes);
    queue_->copy_part(*source.buffer, source.offset, *target.buffer, target.offset, to.bytes);
}

void DeviceMemory::Transfer::finish() {
    queue_->finish();
    const std::lock_guard lock(memory_.mutex_);
    if (backend_ == memory_.backend_) memory_.idle_queues_.push_back(std::move(queue_));
}

Allocator::Allocator(const Host& host, DeviceMemory& of_device, int device_number)
    : OrtAllocator{.version = ORT_API_VERSION},
      host(host),
      memory(of_device),
      info(host.get<OrtMemoryInfo*>(host.api.CreateMemoryInfo_V2, "Keel", OrtMemoryInfoDeviceType_GPU, keel_vendor,
                                    device_number, OrtDeviceMemoryType_DEFAULT, std::size_t{0}, OrtDeviceAllocator),
           host.api.ReleaseMemoryInfo),
      device(host.ep.MemoryInfo_GetMemoryDevice(info.get())) {
    Alloc = Reserve = allocate_or_null;
    AllocOnStream = [](OrtAllocator* own, std::size_t bytes, OrtSyncStream*) { return allocate_or_null(own, bytes); };
    Free = [](OrtAllocator* own, void* address) { self(own).memory.release(address); };
    Info = [](const OrtAllocator* own) -> const OrtMemoryInfo* { return self(own).info.get(); };
    GetStats = [](const OrtAllocator* own, OrtKeyValuePairs** stats) noexcept -> OrtStatus* {
        self(own).host.api.CreateKeyValuePairs(stats);
        return nullptr;
    };
}

DataTransfer::DataTransfer(const Host& host, std::vector<const Allocator*> allocators)
    : OrtDataTransferImpl{.ort_version_supported = ORT_API_VERSION}, host_(host), allocators_(std::move(allocators)) {
    // The factory owns it.
    Release = [](OrtDataTransferImpl*) noexcept {};
    CanCopy = [](const OrtDataTransferImpl* own, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
        return static_cast<const DataTransfer*>(own)->can_copy(from, to);
    };
    CopyTensors = [](OrtDataTransferImpl* own, const OrtValue** sources, OrtValue** targets, OrtSyncStream**,
                     std::size_t count) noexcept {
        const auto& transfer = *static_cast<const DataTransfer*>(own);
        return transfer.host_.status_of([&] { transfer.copy(sources, targets, count); });
    };
}

DeviceMemory* DataTransfer::memory_of(const OrtMemoryDevice* device) const {
    for (const Allocator* allocator : allocators_) {
        if (host_.ep.MemoryDevice_AreEqual(allocator->device, device)) return &allocator->memory;
    }
    return nullptr;
}

bool DataTransfer::can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
    const DeviceMemory* memory = memory_of(from) != nullptr ? memory_of(from) : memory_of(to);
    const auto is_reached = [&](const OrtMemoryDevice* device) {
        return memory_of(device) == memory || host_.is_host_memory(device);
    };
    return memory != nullptr && is_reached(from) && is_reached(to);
}

void DataTransfer::copy(const OrtValue** sources, OrtValue** targets, std::size_t count) const {
    std::map<DeviceMemory*, DeviceMemory::Transfer> transfers;
    for (std::size_t i = 0; i < count; ++i) {
        const OrtMemoryDevice* from = host_.ep.Value_GetMemoryDevice(sources[i]);
        const OrtMemoryDevice* to = host_.ep.Value_GetMemoryDevice(targets[i]);
        if (!can_copy(from, to)) refuse("Keel copies only between the host and one device, or within one");
        DeviceMemory* memory = memory_of(from) != nullptr ? memory_of(from) : memory_of(to);
        transfers.try_emplace(memory, *memory).first->second.copy(host_.tensor(sources[i]), host_.tensor(targets[i]));
    }
    for (auto& entry : transfers) entry.second.finish();
}

}  // namespace keel::ort
