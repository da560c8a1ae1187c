// Tensors that stay on a device between requests, and an application's own OpenCL objects.
#pragma once

#include <string>

#include "keel/tensor.hpp"

// What OpenCL's cl_context and cl_mem point to.
struct _cl_context;  // NOLINT(bugprone-reserved-identifier)
struct _cl_mem;      // NOLINT(bugprone-reserved-identifier)

namespace keel {

class Backend;

/// Its shape is fixed. Requests and copies use it in the order in which they were called, on whichever threads.
class KEEL_API RemoteTensor : public Tensor {
public:
    /// Refuses a tensor in host memory.
    explicit RemoteTensor(const Tensor& tensor);

    /// The other tensor has the same type and shape, and may be remote in the same context. They return when done.
    void copy_to(const Tensor& target) const { copy(*this, target); }
    void copy_from(const Tensor& source) const { copy(source, *this); }

    std::string get_device_name() const;

    /// Its cl_mem, or null on `cpu` and `onednn`.
    _cl_mem* get() const;

private:
    friend class RemoteContext;
    RemoteTensor(ElementType type, const Shape& shape, const std::shared_ptr<Backend>& backend);
    static void copy(const Tensor& source, const Tensor& target);
};

/// A device, and for OpenCL one cl_context on it. A model takes only the remote tensors of its own context.
class KEEL_API RemoteContext {
public:
    /// Allocates zeros.
    RemoteTensor create_tensor(ElementType type, const Shape& shape) const;

    /// Retains a cl_mem of this context. The caller's own commands on it must have finished before Keel uses it.
    RemoteTensor create_tensor(ElementType type, const Shape& shape, _cl_mem* buffer) const;

    std::string get_device_name() const;

    /// Its cl_context, or null on `cpu` and `onednn`.
    _cl_context* get() const;

private:
    friend class CompiledModel;
    friend class Core;
    explicit RemoteContext(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

    std::shared_ptr<Backend> backend_;
};

}  // namespace keel
