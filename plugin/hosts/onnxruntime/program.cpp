#include "hosts/onnxruntime/program.hpp"

#include "frontends/onnx/translate.hpp"

namespace keel::ort {

Program::Program(Session& session, const OrtGraph* graph, const OrtNode* fused,
                 const std::map<std::string, onnx::ValueInfo>& known)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION}, session_(session) {
    const Host& host = session.host;
    const OrtApi& api = host.api;
    const Names inputs = names_of(host, host.list<OrtValueInfo>(fused, api.Node_GetNumInputs, api.Node_GetInputs));
    const Names outputs = names_of(host, host.list<OrtValueInfo>(fused, api.Node_GetNumOutputs, api.Node_GetOutputs));

    // It tells whether anything still holds on to a constant of the host's, which frees them after this call.
    const auto compile = [&](Constants constants) {
        HostModel model = read_nodes(host, graph, nodes_of(host, graph), constants);
        for (onnx::ValueInfo& input : model.proto.graph.inputs) {
            if (known.contains(input.name)) input = known.at(input.name);
        }
        for (const std::string& name : outputs) model.proto.graph.outputs.push_back({name});
        Graph translated = onnx::translate(std::exchange(model.proto, {}));
        translated.edit_nodes([&](Node& node) { session.chosen.apply(node); });
        executable_ = nullptr;
        executable_ = std::make_shared<Executable>(std::move(translated), session.chosen.settings, session.backend);
        return model.borrowed;
    };
    if (!compile(Constants::borrowed).expired()) compile(Constants::copied);

    for (const GraphPort& input : executable_->graph.inputs) {
        const auto found = std::ranges::find(inputs, input.port.name);
        if (found == inputs.end()) fail("ONNX Runtime does not pass '{}' to the region that reads it", input.port.name);
        input_numbers_.push_back(found - inputs.begin());
    }

    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        *state = nullptr;
        return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* own, void*, OrtKernelContext* context) {
        auto& program = *static_cast<Program*>(own);
        return program.session_.host.status_of([&] { program.run(context); });
    };
}

void Program::run(OrtKernelContext* context) {
    const Host& host = session_.host;
    std::vector<HostTensor> inputs;
    for (const std::size_t number : input_numbers_) {
        const auto* value = host.get<const OrtValue*>(host.api.KernelContext_GetInput, context, number);
        if (value == nullptr) refuse("input '{}' was not given", executable_->graph.inputs[inputs.size()].port.name);
        inputs.push_back(host.tensor(value));
    }
    const auto allocate = [&](std::size_t index, const Shape& shape) {
        return host.tensor(
            host.get<OrtValue*>(host.api.KernelContext_GetOutput, context, index, shape.data(), shape.size()));
    };
    session_.workspaces.lend(
        *session_.backend, executable_->settings, [&](const std::shared_ptr<Workspace>& workspace) {
            std::unique_lock lock(mutex_);
            const bool is_first_run = binders_.empty();
            Binder& binder =
                binders_.try_emplace(workspace.get(), executable_, workspace, session_.memory).first->second;
            lock.unlock();
            const std::vector<TensorRef>& bound = binder.bind_inputs(std::move(inputs));
            if (is_first_run) session_.chosen.explain(session_.backend->name(), binder.request, bound);
            binder.run(allocate);
            if (executable_->settings.profiling) session_.times.add(binder.request.profile());
        });
}

}  // namespace keel::ort
