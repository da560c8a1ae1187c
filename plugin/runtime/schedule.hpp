// All the work of an inference for one set of input shapes, made once and run many times.
#pragma once

#include "keel/tensor.hpp"
#include "runtime/executable.hpp"
#include "runtime/memory_plan.hpp"

namespace keel {

/// A buffer of its own, or a tensor of the memory plan.
struct Place {
    std::shared_ptr<Buffer> fixed;
    std::size_t tensor = 0;
};

struct Step {
    const Node* node = nullptr;
    std::vector<std::string> origins;
    OpDesc op;
    std::unique_ptr<Task> task;
    std::vector<Place> inputs;
    Place output;
    Buffer* weights = nullptr;
};

/// Dense, in the type that the model declares. It is on the host where the shapes alone decide it.
struct ScheduledOutput {
    TensorRef tensor;
    Place place;
};

struct Schedule {
    std::vector<std::optional<Place>> inputs;  ///< nothing, for an input that only the host reads
    std::vector<Step> steps;
    std::vector<ScheduledOutput> outputs;
    MemoryPlan memory;
    bool is_reusable = true;  ///< false where a shape came from values that the device computed
};

/// What a schedule depends on: the inputs' shapes, and the elements of those that decide a shape.
std::string schedule_key(const Executable& executable, const std::vector<Tensor>& inputs);

/// Runs the start of a schedule, and gives its one output.
using ReadBack = std::function<Tensor(const Schedule&)>;

Schedule make_schedule(Executable& executable, const std::vector<Tensor>& inputs, const ReadBack& read_back);

StepInfo describe(const Step& step);

}  // namespace keel
