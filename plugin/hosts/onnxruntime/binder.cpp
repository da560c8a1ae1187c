#include "hosts/onnxruntime/binder.hpp"

#include "base/elements.hpp"
#include "frontends/onnx/model.hpp"

namespace keel::ort {
namespace {

constexpr std::size_t least_bytes_wrapped = std::size_t{256} << 10;

// Where the smaller inputs come to this much, as those of a KV cache do, copying them costs more than a replay saves.
constexpr std::size_t most_bytes_staged = std::size_t{2} << 20;
constexpr std::size_t least_bytes_of_many = std::size_t{16} << 10;

constexpr std::size_t buffer_alignment = 64;

// The host's arena hands out a few blocks in turn.
constexpr std::uint64_t runs_kept_wrapped = 4;

bool overlap(const HostTensor& first, const HostTensor& second) {
    return std::less()(first.data, second.data + second.bytes) && std::less()(second.data, first.data + first.bytes);
}

}  // namespace

Binder::Binder(const std::shared_ptr<Executable>& executable, const std::shared_ptr<Workspace>& workspace,
               const DeviceMemory* memory)
    : request(executable, workspace),
      executable_(*executable),
      memory_(memory),
      is_updated_(executable->graph.inputs.size()) {}

DeviceMemory::Location Binder::locate(const HostTensor& tensor) const {
    if (memory_ == nullptr) refuse("a tensor is on a GPU, and Keel runs on {}", executable_.backend->name());
    return memory_->find(tensor.data, tensor.bytes, *executable_.backend);
}

TensorRef Binder::on_device(const HostTensor& tensor, ElementType type) const {
    const auto [buffer, offset] = locate(tensor);
    return in_buffer(*buffer, offset, tensor.bytes, TensorView::dense(type, tensor.shape));
}

/// The planner would read it too, but could then not keep its schedule.
TensorRef Binder::read_back(const HostTensor& tensor, ElementType type) {
    const auto [buffer, offset] = locate(tensor);
    TensorRef copy = TensorRef::on_host(type, tensor.shape);
    request.queue().read(*buffer, offset, copy.writable(), tensor.bytes);
    request.queue().finish();
    return copy;
}

/// With no storage where the tensor is to be copied. One that starts inside a vector may get slower kernels, which
/// only pays for a cache that each run adds a little to.
TensorRef Binder::wrapped(const HostTensor& tensor, ElementType type, bool is_updated) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(tensor.data) % buffer_alignment;
    if (is_updated ? offset % bytes_for(type, 1) != 0 : offset != 0 || tensor.bytes < least_bytes_) return {};
    Wrapped& known = wrapped_[{tensor.data, tensor.bytes}];
    known.last_run = runs_;
    if (!known.buffer) known.buffer = executable_.backend->wrap(tensor.data - offset, offset + tensor.bytes);
    if (!known.buffer) return {};
    return in_buffer(*known.buffer, offset, tensor.bytes, TensorView::dense(type, tensor.shape));
}

TensorRef Binder::bind_input(std::size_t index) {
    const HostTensor& input = inputs_[index];
    const ElementType type = onnx::element_type(input.data_type);
    if (input.bytes == 0) return borrowed(Tensor(type, input.shape));
    const Graph& graph = executable_.graph;
    const bool decides_shapes = executable_.runs_on_host(graph.producers[graph.inputs[index].value]);
    if (input.is_on_device) return decides_shapes ? read_back(input, type) : on_device(input, type);
    TensorRef tensor = decides_shapes ? TensorRef() : wrapped(input, type, is_updated_[index]);
    return tensor.storage ? tensor : borrowed(Tensor(type, input.shape, input.data));
}

const std::vector<TensorRef>& Binder::bind_inputs(std::vector<HostTensor> inputs) {
    ++runs_;
    std::erase_if(wrapped_, [&](const auto& entry) { return entry.second.last_run + runs_kept_wrapped < runs_; });
    inputs_ = std::move(inputs);
    std::size_t copied = 0;
    for (const HostTensor& input : inputs_) copied += input.bytes < least_bytes_wrapped ? input.bytes : 0;
    least_bytes_ = copied > most_bytes_staged ? least_bytes_of_many : least_bytes_wrapped;
    bound_.clear();
    for (std::size_t i = 0; i < inputs_.size(); ++i) bound_.push_back(bind_input(i));
    is_updated_.assign(inputs_.size(), false);
    return bound_;
}

TensorRef Binder::bind_output(const HostTensor& output, ElementType type) {
    if (output.bytes == 0) return {};
    if (output.is_on_device) return on_device(output, type);
    bool is_an_input = false;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (!overlap(inputs_[i], output)) continue;
        const bool is_same = inputs_[i].data == output.data && inputs_[i].bytes == output.bytes;
        if (is_same) is_updated_[i] = true;
        if (bound_[i].is_on_host()) continue;
        // The planner sees an overlap only within one buffer.
        if (!is_same) return {};
        is_an_input = true;
    }
    return wrapped(output, type, is_an_input);
}

void Binder::run(const std::function<HostTensor(std::size_t, const Shape&)>& allocate) {
    std::vector<HostTensor> outputs;
    request.start_and_find_targets(bound_, [&](const std::vector<Shape>& shapes) {
        std::vector<TensorRef> targets;
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            const Port& port = executable_.graph.outputs[i].port;
            const HostTensor& output = outputs.emplace_back(allocate(i, shapes[i]));
            if (onnx::find_type(output.data_type) != port.type || output.shape != shapes[i]) {
                fail("output '{}' is {} {}, and ONNX Runtime holds another kind of tensor for it", port.name,
                     to_string(port.type), shape_text(shapes[i]));
            }
            targets.push_back(bind_output(output, port.type));
        }
        return targets;
    });
    const std::vector<Tensor> results = request.finish();
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (results[i])
            std::copy_n(static_cast<const std::byte*>(results[i].data()), outputs[i].bytes, outputs[i].data);
    }
}

}  // namespace keel::ort
