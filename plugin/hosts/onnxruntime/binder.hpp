// One request, and the way in which the host's tensors reach it.
#pragma once

#include "hosts/onnxruntime/memory.hpp"
#include "runtime/request.hpp"

namespace keel::ort {

/// On a GPU the host's tensors lie in buffers, but for those that its own nodes made. On a device that works in host
/// memory, the large ones are used where they lie. The others are copied, since new memory for any tensor keeps Keel
/// from replaying its launches.
class Binder {
public:
    /// `memory` is null where the device is no GPU.
    Binder(const std::shared_ptr<Executable>& executable, const std::shared_ptr<Workspace>& workspace,
           const DeviceMemory* memory);

    /// It begins a run.
    const std::vector<TensorRef>& bind_inputs(std::vector<HostTensor> inputs);

    /// `allocate` gives the host's tensor for an output.
    void run(const std::function<HostTensor(std::size_t, const Shape&)>& allocate);

    Request request;

private:
    struct Wrapped {
        std::unique_ptr<Buffer> buffer;
        std::uint64_t last_run = 0;
    };

    DeviceMemory::Location locate(const HostTensor& tensor) const;
    TensorRef on_device(const HostTensor& tensor, ElementType type) const;
    TensorRef read_back(const HostTensor& tensor, ElementType type);
    TensorRef wrapped(const HostTensor& tensor, ElementType type, bool is_updated);
    TensorRef bind_input(std::size_t index);
    TensorRef bind_output(const HostTensor& output, ElementType type);

    Executable& executable_;
    const DeviceMemory* memory_;
    std::uint64_t runs_ = 0;
    std::size_t least_bytes_ = 0;  ///< of a tensor that this run wraps
    std::map<std::pair<std::byte*, std::size_t>, Wrapped> wrapped_;
    std::vector<bool> is_updated_;  ///< for each input, whether its tensor was also an output of the last run
    std::vector<HostTensor> inputs_;
    std::vector<TensorRef> bound_;
};

}  // namespace keel::ort
