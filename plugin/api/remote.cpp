#include "keel/remote.hpp"

#include "backends/ocl/ocl_backend.hpp"
#include "backends/ocl/queue.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/view.hpp"
#include "runtime/fence.hpp"

namespace keel {

RemoteTensor::RemoteTensor(const Tensor& tensor) : Tensor(tensor) {
    if (!remote_) refuse("the tensor is in host memory, and is not a remote tensor");
}

RemoteTensor::RemoteTensor(ElementType type, const Shape& shape, const std::shared_ptr<Backend>& backend) {
    type_ = type;
    shape_ = shape;
    is_set_ = true;
    remote_ = std::make_shared<DeviceTensor>();
    remote_->backend = backend;
}

std::string RemoteTensor::get_device_name() const {
    return remote_->backend->name();
}

_cl_mem* RemoteTensor::get() const {
    return remote_->backend->opencl_device() ? static_cast<ocl::ClBuffer&>(*remote_->buffer).handle->get() : nullptr;
}

void RemoteTensor::copy(const Tensor& source, const Tensor& target) {
    if (!source || !target) refuse("a copy needs two tensors, and one was not given");
    if (source.type_ != target.type_ || source.shape_ != target.shape_) {
        refuse("a tensor of {} {} cannot be copied to one of {} {}", to_string(source.type_), shape_text(source.shape_),
               to_string(target.type_), shape_text(target.shape_));
    }
    DeviceTensor* const from = source.remote_.get();
    DeviceTensor* const to = target.remote_.get();
    DeviceTensor& own = from != nullptr ? *from : *to;
    if (to != nullptr) in_context([] { return "the copy's target"; }, [&] { to->check_use(*own.backend, true); });

    const std::lock_guard lock(own.copying);
    if (!own.queue) own.queue = own.backend->create_queue(false);
    Queue& queue = *own.queue;
    const auto start = [&, bytes = source.get_byte_size()] {
        if (from == nullptr) return queue.write(*to->buffer, 0, source.data(), bytes);
        if (to == nullptr) return queue.read(*from->buffer, 0, target.data(), bytes);
        if (from != to) queue.copy(*from->buffer, *to->buffer, bytes);
    };
    const auto finish = [&] { queue.finish(); };
    Fence::Run run{&queue, start, finish, finish};
    if (from != nullptr) run.uses.push_back({from, false, "the tensor"});
    if (to != nullptr) run.uses.push_back({to, true});
    if (const auto error = Fence::begin(std::move(run), std::launch::deferred)->wait()) std::rethrow_exception(error);
}

RemoteTensor RemoteContext::create_tensor(ElementType type, const Shape& shape) const {
    RemoteTensor tensor(type, shape, backend_);
    tensor.remote_->buffer = backend_->allocate(tensor.get_byte_size());
    const std::unique_ptr<Queue> queue = backend_->create_queue(false);
    queue->fill(*tensor.remote_->buffer, 0, std::byte{0}, tensor.get_byte_size());
    queue->finish();
    return tensor;
}

RemoteTensor RemoteContext::create_tensor(ElementType type, const Shape& shape, _cl_mem* buffer) const {
    const std::shared_ptr<ocl::Device> device = backend_->opencl_device();
    if (!device) refuse("`{}` is not an OpenCL device, and takes no cl_mem", backend_->name());
    RemoteTensor tensor(type, shape, backend_);
    tensor.remote_->buffer =
        std::make_unique<ocl::ClBuffer>(*device, buffer, tensor.get_byte_size(), tensor.remote_->is_read_only);
    return tensor;
}

std::string RemoteContext::get_device_name() const {
    return backend_->name();
}

_cl_context* RemoteContext::get() const {
    return ocl::context_of(backend_->opencl_device().get());
}

}  // namespace keel
