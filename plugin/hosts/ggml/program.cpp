#include "hosts/ggml/program.hpp"

#include <algorithm>

#include "frontends/ggml/names.hpp"
#include "frontends/ggml/tensors.hpp"
#include "frontends/ggml/translation.hpp"
#include "frontends/ggml/uses.hpp"

namespace keel::ggml {
namespace {

class DeviceBuffers : public Buffers {
public:
    DeviceBuffers(Device& device, CopiedWeights& copied) : device_(device), copied_(copied) {}

    std::shared_ptr<const Weights> packed(const ggml_tensor* tensor, std::int64_t columns,
                                          bool is_multiplied) override {
        Memory& memory = memory_of(tensor, device_);
        const std::size_t offset = offset_of(tensor);
        if (!is_multiplied && !memory.is_packed(offset)) return nullptr;
        WeightLayout layout = cpu::layout_for(
            cpu::rows_as_source(type_of(tensor), columns * tensor->ne[2] * tensor->ne[3], tensor->ne[0]));
        if (memory.is_compute()) {
            const std::shared_ptr<const Storage> storage = copied_.add(tensor, layout, device_);
            layout.columns = columns;
            return storage ? std::make_shared<Weights>(Weights{.layout = layout, .storage = storage}) : nullptr;
        }
        if (!memory.pack(offset, layout)) return nullptr;
        packed_.push_back(tensor);
        layout.columns = columns;
        layout.parts = {{.offset = static_cast<std::int64_t>(offset)}};
        return std::make_shared<Weights>(Weights{.layout = layout, .storage = memory.weights});
    }

    void open(const ggml_tensor* root, std::size_t first, std::size_t end) override {
        memory_of(root, device_).unpack(offset_of(root) + first, end - first);
    }

    /// Memory that an RPC client uses again can hold both a tensor that looked like weights, and a result.
    bool are_weights_still_packed() const {
        return std::ranges::all_of(packed_, [&](const ggml_tensor* tensor) {
            return memory_of(tensor, device_).is_packed(offset_of(tensor));
        });
    }

private:
    Device& device_;
    CopiedWeights& copied_;
    std::vector<const ggml_tensor*> packed_;
};

/// A plan may also call an unnamed node by ggml's number for it.
void apply_settings(const HostSettings& settings, const ggml_cgraph& source, Graph& graph) {
    std::multimap<std::string, std::string> own_names;
    for (const ggml_tensor* node : nodes_of(source)) own_names.emplace(name_of(node), node->name);
    for (Node& node : graph.nodes) {
        for (auto [own, end] = own_names.equal_range(node.name); node.operation && own != end; ++own)
            settings.apply(node, own->second);
    }
}

}  // namespace

Program make_program(const ggml_cgraph& source, Device& device, const std::shared_ptr<Workspace>& workspace) {
    Program program;
    program.copied_weights.reserve(source, device);
    DeviceBuffers buffers(device, program.copied_weights);
    auto [graph, inputs, outputs] = translate(source, buffers);
    if (!buffers.are_weights_still_packed()) return make_program(source, device, workspace);
    if (device.configuration.names_matter()) apply_settings(device.configuration, source, graph);
    const auto in_place = [&](const ggml_tensor* root, const TensorView& view) {
        return in_buffer(*memory_of(root, device).buffer, offset_of(root), host().nbytes(root), view);
    };
    for (const ggml_tensor* node : nodes_of(source)) {
        Memory* const memory = has_no_work(node) ? nullptr : memory_in(root_of(node)->buffer);
        if (memory != nullptr) program.written.insert(memory);
    }
    for (const ggml_tensor* root : inputs) {
        const auto bytes = static_cast<std::int64_t>(host().nbytes(root));
        program.inputs.push_back(in_place(root, TensorView::dense(ElementType::u8, {bytes})));
    }
    for (const ggml_tensor* root : outputs) program.targets.push_back(in_place(root, as_stored(view_of(root))));
    // A device is never destroyed, so this pointer need not own its backend.
    const std::shared_ptr<Backend> backend(std::shared_ptr<void>(), &device.backend());
    program.executable = std::make_shared<Executable>(std::move(graph), device.configuration.settings, backend);
    if (device.audit == nullptr) program.executable->shared_ops = &device.shared_ops;
    program.request = std::make_unique<Request>(program.executable, workspace);
    device.configuration.explain(backend->name(), *program.request, program.inputs, program.targets);
    return program;
}

}  // namespace keel::ggml
