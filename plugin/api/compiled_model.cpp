#include "keel/compiled_model.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "runtime/fence.hpp"
#include "runtime/request.hpp"
#include "runtime/state.hpp"

namespace keel {
namespace {

/// Without an index it is the only one.
const Port& port_at(const Graph& graph, bool is_output, std::optional<std::size_t> index) {
    const std::vector<GraphPort>& ports = is_output ? graph.outputs : graph.inputs;
    const std::string_view kind = is_output ? "output" : "input";
    if (!index && ports.size() != 1)
        refuse("{}: the model has {} {}s, so one must be named", graph.path, ports.size(), kind);
    if (index >= ports.size())
        refuse("{}: there is no {} {}: the model has {}", graph.path, kind, *index, ports.size());
    return ports[index.value_or(0)].port;
}

std::string port_text(const Graph& graph, bool is_output, std::size_t index) {
    return fmt::format("{}: {} '{}'", graph.path, is_output ? "output" : "input",
                       port_at(graph, is_output, index).name);
}

}  // namespace

struct InferRequest::State {
    explicit State(const std::shared_ptr<Executable>& model)
        : executable(model),
          graph(model->graph),
          request(model),
          inputs(graph.inputs.size()),
          targets(graph.outputs.size()) {
        request.queue().is_paced = true;
    }

    /// Another request may be waiting for the run, so it is finished, though nobody is left to hear of an error.
    static void destroy(State* state) {
        if (state->running && state->running->was_forked()) return;
        if (state->running) state->running->wait();
        delete state;
    }

    static TensorRef ref(const Tensor& tensor) {
        if (!tensor.remote_) return borrowed(tensor);
        return in_buffer(*tensor.remote_->buffer, 0, tensor.get_byte_size(),
                         TensorView::dense(tensor.type_, tensor.shape_));
    }

    static std::vector<TensorRef> refs(const std::vector<Tensor>& tensors) {
        std::vector<TensorRef> all(tensors.size());
        std::ranges::transform(tensors, all.begin(), ref);
        return all;
    }

    std::shared_ptr<Executable> executable;
    const Graph& graph;
    Request request;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    std::vector<Tensor> targets;  ///< for each output, a remote tensor or none
    std::shared_ptr<Fence> running;
};

InferRequest::InferRequest(const std::shared_ptr<Executable>& executable)
    : state_(new State(executable), State::destroy) {}

InferRequest::State& InferRequest::idle() const {
    if (state_->running) fail("the request is busy: call wait() first");
    // A cancel that came too late must not stop the next call.
    state_->request.queue().is_cancelled = false;
    return *state_;
}

void InferRequest::set_tensor(const std::string& name, const Tensor& tensor) {
    const Graph& graph = idle().graph;
    const auto output = find_port(graph, graph.inputs, name) ? std::nullopt : find_port(graph, graph.outputs, name);
    output ? set_output_tensor(*output, tensor) : set_input_tensor(input_named(graph, name), tensor);
}

void InferRequest::set_input_tensor(std::size_t index, const Tensor& tensor) {
    State& state = idle();
    port_at(state.graph, false, index);
    state.request.check_input(index, State::ref(tensor));
    if (tensor.remote_) {
        in_context([&] { return port_text(state.graph, false, index); },
                   [&] { tensor.remote_->check_use(*state.executable->backend, false); });
    }
    state.inputs[index] = tensor;
}

void InferRequest::set_input_tensor(const Tensor& tensor) {
    port_at(idle().graph, false, std::nullopt);
    set_input_tensor(0, tensor);
}

void InferRequest::set_output_tensor(std::size_t index, const Tensor& tensor) {
    State& state = idle();
    std::string output = port_text(state.graph, true, index);
    if (tensor && !tensor.remote_) refuse("{} can be set only to a remote tensor", output);
    if (tensor)
        in_context([&] { return output; }, [&] { tensor.remote_->check_use(*state.executable->backend, true); });
    state.targets[index] = tensor;
}

void InferRequest::set_output_tensor(const Tensor& tensor) {
    port_at(idle().graph, true, std::nullopt);
    set_output_tensor(0, tensor);
}

Tensor InferRequest::get_tensor(const std::string& name) {
    const Graph& graph = idle().graph;
    if (const auto index = find_port(graph, graph.inputs, name)) return get_input_tensor(*index);
    if (const auto index = find_port(graph, graph.outputs, name)) return get_output_tensor(*index);
    refuse("{}: there is no tensor '{}': the inputs are {}, and the outputs {}", graph.path, name,
           port_names(graph.inputs), port_names(graph.outputs));
}

Tensor InferRequest::get_input_tensor(std::size_t index) {
    State& state = idle();
    const Port& port = port_at(state.graph, false, index);
    Tensor& tensor = state.inputs[index];
    if (!tensor && port.shape && is_static(*port.shape)) {
        tensor = Tensor(port.type, *port.shape);
        std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.get_byte_size(), std::byte{0});
    }
    state.request.check_input(index, State::ref(tensor));
    return tensor;
}

Tensor InferRequest::get_output_tensor(std::size_t index) const {
    const State& state = idle();
    port_at(state.graph, true, index);
    if (state.targets[index]) return state.targets[index];
    if (state.outputs.empty() || !state.outputs[index]) fail("there are no outputs until an inference has succeeded");
    return state.outputs[index];
}

void InferRequest::start(bool is_async) {
    State& state = idle();
    state.outputs.clear();
    Fence::Run run{.queue = &state.request.queue(),
                   .start = [&state] { state.request.start(State::refs(state.inputs), State::refs(state.targets)); },
                   .finish = [&state] { state.outputs = state.request.finish(); },
                   .abandon = [&state] { state.request.abandon(); }};
    for (const bool is_output : {false, true}) {
        const std::vector<Tensor>& tensors = is_output ? state.targets : state.inputs;
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            if (!tensors[i].remote_) continue;
            run.uses.push_back({tensors[i].remote_.get(), is_output, port_text(state.graph, is_output, i)});
            if (is_output && std::ranges::count(tensors, tensors[i].remote_, &Tensor::remote_) > 1)
                refuse("{} has the same remote tensor as another output", run.uses.back().name);
        }
    }
    state.running = Fence::begin(std::move(run), is_async ? std::launch::async : std::launch::deferred);
}

void InferRequest::infer() {
    start(false);
    wait();
}

void InferRequest::start_async() {
    start(true);
}

void InferRequest::wait() {
    if (!state_->running) return;
    // In a forked process this throws, and the request stays busy.
    const std::exception_ptr error = state_->running->wait();
    state_->running = nullptr;
    if (error) std::rethrow_exception(error);
}

bool InferRequest::wait_for(std::chrono::milliseconds timeout) {
    if (state_->running && !state_->running->is_reached_within(timeout)) return false;
    wait();
    return true;
}

void InferRequest::cancel() {
    state_->request.queue().is_cancelled = true;
}

void InferRequest::reset_state() {
    idle().request.states().reset_all();
}

std::vector<VariableState> InferRequest::query_state() {
    const States& states = idle().request.states();
    std::vector<VariableState> variables;
    for (std::size_t index = 0; index < states.count(); ++index)
        variables.push_back({*this, index, states.name(index)});
    return variables;
}

const Schedule& InferRequest::schedule() const {
    return idle().request.schedule_for(State::refs(state_->inputs));
}

std::vector<StepInfo> InferRequest::explain() {
    return describe(schedule());
}

std::string InferRequest::get_source(const std::string& node) {
    State& state = idle();
    std::string source;
    std::string device;
    const Schedule& schedule = this->schedule();
    const std::vector<StepInfo> steps = describe(schedule);
    for (std::size_t i = 0; i < steps.size(); ++i) {
        if (std::ranges::count(steps[i].nodes, node) == 0) continue;
        source += schedule.steps[i]->prepared->task->source();
        device = steps[i].device;
    }
    if (device.empty()) refuse("{}: no step has a node '{}'", state.graph.path, node);
    if (source.empty()) refuse("{}: node '{}' runs on {}, and has no OpenCL source", state.graph.path, node, device);
    return source;
}

std::vector<StepInfo> InferRequest::get_profiling_info() const {
    if (!idle().executable->settings.profiling) refuse("profiling is off: compile the model with PERF_COUNT=YES");
    return state_->request.profile();
}

Tensor VariableState::get_state() const {
    return request_.idle().request.states().get(index_);
}

void VariableState::set_state(const Tensor& tensor) {
    if (!tensor) refuse("variable '{}' was given no tensor", name_);
    if (tensor.is_remote()) refuse("variable '{}' takes a tensor in host memory, and not a remote one", name_);
    request_.idle().request.states().set(index_, tensor);
}

void VariableState::reset() {
    request_.idle().request.states().reset(index_);
}

std::vector<Port> CompiledModel::inputs() const {
    return public_ports(executable_->graph.inputs);
}
std::vector<Port> CompiledModel::outputs() const {
    return public_ports(executable_->graph.outputs);
}
InferRequest CompiledModel::create_infer_request() const {
    return InferRequest(executable_);
}
RemoteContext CompiledModel::get_context() const {
    return RemoteContext(executable_->backend);
}

Shape CompiledModel::nearest_input_shape(std::size_t index, Shape wanted) const {
    const Port& input = port_at(executable_->graph, false, index);
    if (input.shape) wanted.resize(input.bounds.size(), 1);
    for (std::size_t axis = 0; axis < input.bounds.size(); ++axis) {
        wanted[axis] = std::clamp(wanted[axis], input.bounds[axis].least, input.bounds[axis].most);
    }
    return wanted;
}

std::string CompiledModel::get_property(const std::string& name) const {
    if (upper_case(name) == "EXECUTION_DEVICES") return executable_->backend->name();
    if (upper_case(name) == "KEEL_PROGRAMS_BUILT") return std::to_string(executable_->backend->programs_built());
    return executable_->settings.value(name);
}

}  // namespace keel
