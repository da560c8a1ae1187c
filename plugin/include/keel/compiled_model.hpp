#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "keel/port.hpp"
#include "keel/remote.hpp"
#include "keel/step.hpp"

namespace keel {

class Executable;
class VariableState;
struct Schedule;

/// The buffers and the queue for one inference at a time. Use one request for each thread.
class KEEL_API InferRequest {
public:
    /// The tensor is not copied: an inference reads what it holds at that time.
    void set_tensor(const std::string& name, const Tensor& tensor);
    void set_input_tensor(std::size_t index, const Tensor& tensor);
    void set_input_tensor(const Tensor& tensor);

    /// The result then stays in that RemoteTensor, which has its type and shape. `Tensor()` undoes this.
    void set_output_tensor(std::size_t index, const Tensor& tensor);
    void set_output_tensor(const Tensor& tensor);

    /// An input of a fixed shape is allocated on first use. Host outputs stay as they are in later runs.
    Tensor get_tensor(const std::string& name);
    Tensor get_input_tensor(std::size_t index = 0);
    Tensor get_output_tensor(std::size_t index = 0) const;

    void infer();

    /// Until `wait` returns, the request takes no call but `cancel`. `wait` throws what the inference threw.
    void start_async();
    void wait();

    /// Like `wait`, unless the time runs out: then it returns false, and the request stays busy.
    bool wait_for(std::chrono::milliseconds timeout);

    /// From any thread. Unless the inference has ended, `infer` or `wait` throws Cancelled, and the state is as before.
    void cancel();

    /// Puts every variable back as it was before the first inference.
    void reset_state();

    /// What the model keeps from one inference to the next, such as a KV cache. Each request has its own.
    std::vector<VariableState> query_state();

    /// The steps for the inputs that are set. This builds their programs, and runs only what a shape depends on.
    std::vector<StepInfo> explain();

    /// The OpenCL C of the steps that a node is part of, for the inputs that are set.
    std::string get_source(const std::string& node);

    /// The steps of the last inference with their times. It needs PERF_COUNT.
    std::vector<StepInfo> get_profiling_info() const;

private:
    friend class CompiledModel;
    friend class Core;
    friend class VariableState;
    struct State;
    explicit InferRequest(const std::shared_ptr<Executable>& executable);
    State& idle() const;
    const Schedule& schedule() const;
    void start(bool is_async);

    std::shared_ptr<State> state_;
};

/// A variable of a request. It keeps the request alive, and takes no call while that is busy.
class KEEL_API VariableState {
public:
    const std::string& get_name() const { return name_; }

    /// A copy in host memory.
    Tensor get_state() const;

    /// Copies the tensor, which may have any shape that the variable allows.
    void set_state(const Tensor& tensor);

    void reset();

private:
    friend class InferRequest;
    VariableState(InferRequest request, std::size_t index, std::string name)
        : request_(std::move(request)), index_(index), name_(std::move(name)) {}

    InferRequest request_;
    std::size_t index_;
    std::string name_;
};

/// A model with its weights on a device. Any thread may use it.
class KEEL_API CompiledModel {
public:
    std::vector<Port> inputs() const;
    std::vector<Port> outputs() const;

    /// The nearest shape to `wanted`, of the input's rank, that the input's fixed sizes and bounds allow.
    Shape nearest_input_shape(std::size_t index, Shape wanted) const;

    InferRequest create_infer_request() const;
    RemoteContext get_context() const;

    /// Any property in force, or EXECUTION_DEVICES or KEEL_PROGRAMS_BUILT.
    std::string get_property(const std::string& name) const;

private:
    friend class Core;
    explicit CompiledModel(std::shared_ptr<Executable> executable) : executable_(std::move(executable)) {}

    std::shared_ptr<Executable> executable_;
};

}  // namespace keel
