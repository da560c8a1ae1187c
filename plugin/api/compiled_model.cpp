#include "keel/compiled_model.hpp"

#include <algorithm>
#include <future>

#include "api/ports.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "runtime/request.hpp"
#include "runtime/state.hpp"

namespace keel {
namespace {

const GraphPort& input_at(const Graph& graph, std::size_t index) {
    if (index >= graph.inputs.size())
        refuse("{}: there is no input {}: the model has {}", graph.path, index, graph.inputs.size());
    return graph.inputs[index];
}

}  // namespace

struct InferRequest::State {
    explicit State(const std::shared_ptr<Executable>& model)
        : executable(model), graph(model->graph), request(model), inputs(graph.inputs.size()) {}

    void infer() {
        outputs.clear();
        outputs = request.infer(inputs);
    }

    std::shared_ptr<Executable> executable;
    const Graph& graph;
    Request request;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    std::future<void> running;  ///< last, so that it is waited for before the rest goes
};

InferRequest::InferRequest(const std::shared_ptr<Executable>& executable)
    : state_(std::make_shared<State>(executable)) {}

InferRequest::State& InferRequest::idle() const {
    if (state_->running.valid()) fail("the request is busy: call wait() first");
    return *state_;
}

void InferRequest::set_tensor(const std::string& input, const Tensor& tensor) {
    set_input_tensor(input_named(idle().graph, input), tensor);
}

void InferRequest::set_input_tensor(std::size_t index, const Tensor& tensor) {
    State& state = idle();
    input_at(state.graph, index);
    state.request.check_input(index, borrowed(tensor));
    state.inputs[index] = tensor;
}

void InferRequest::set_input_tensor(const Tensor& tensor) {
    const Graph& graph = idle().graph;
    if (graph.inputs.size() != 1)
        refuse("{}: the model has {} inputs, so one must be named", graph.path, graph.inputs.size());
    set_input_tensor(0, tensor);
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
    const Port& port = input_at(state.graph, index).port;
    Tensor& tensor = state.inputs[index];
    if (!tensor && port.shape && is_static(*port.shape)) {
        tensor = Tensor(port.type, *port.shape);
        std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.get_byte_size(), std::byte{0});
    }
    state.request.check_input(index, borrowed(tensor));
    return tensor;
}

Tensor InferRequest::get_output_tensor(std::size_t index) const {
    const State& state = idle();
    if (index >= state.graph.outputs.size())
        refuse("{}: there is no output {}: the model has {}", state.graph.path, index, state.graph.outputs.size());
    if (state.outputs.empty()) fail("there are no outputs until an inference has succeeded");
    return state.outputs[index];
}

void InferRequest::infer() {
    idle().infer();
}

void InferRequest::start_async() {
    State& state = idle();
    state.running = std::async(std::launch::async, [&state] { state.infer(); });
}

void InferRequest::wait() {
    if (state_->running.valid()) state_->running.get();
}

bool InferRequest::wait_for(std::chrono::milliseconds timeout) {
    if (state_->running.valid() && state_->running.wait_for(timeout) != std::future_status::ready) return false;
    wait();
    return true;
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
    return idle().request.schedule_for(borrowed(state_->inputs));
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

Shape CompiledModel::nearest_input_shape(std::size_t index, Shape wanted) const {
    const Port& input = input_at(executable_->graph, index).port;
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
