#include "runtime/request.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel {
namespace {

constexpr std::size_t schedules_kept = 16;

std::string why_not_shape(const GraphPort& input, const Shape& shape) {
    if (!input.port.shape) return {};
    std::string needed = shape_text(*input.port.shape);
    if (shape.size() != input.bounds.size()) return needed;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const auto [least, most] = input.bounds[axis];
        if (shape[axis] >= least && shape[axis] <= most) continue;
        if (least == most) return needed;
        return fmt::format("{} with axis {} {} {}", needed, axis, shape[axis] < least ? "at least" : "at most",
                           std::clamp(shape[axis], least, most));
    }
    return {};
}

}  // namespace

Request::Request(std::shared_ptr<Executable> executable)
    : executable_(std::move(executable)), queue_(executable_->backend->create_queue(executable_->settings.profiling)) {}

void Request::check_input(std::size_t index, const Tensor& tensor) const {
    const GraphPort& input = executable_->graph.inputs[index];
    in_context([&] { return fmt::format("{}: input '{}'", executable_->graph.path, input.port.name); },
               [&] {
                   if (!tensor) refuse("it was not given");
                   if (tensor.get_element_type() != input.port.type) {
                       refuse("its type is {}, and the model needs {}", to_string(tensor.get_element_type()),
                              to_string(input.port.type));
                   }
                   const std::string needed = why_not_shape(input, tensor.get_shape());
                   if (!needed.empty())
                       refuse("its shape is {}, and the model needs {}", shape_text(tensor.get_shape()), needed);
               });
}

const Schedule& Request::schedule_for(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) check_input(i, inputs[i]);
    const std::string key = schedule_key(*executable_, inputs);
    const auto known = std::ranges::find_if(
        schedules_, [&](const auto& entry) { return entry.first == key && entry.second.is_reusable; });
    if (known != schedules_.end()) {
        schedules_.splice(schedules_.begin(), schedules_, known);
    } else {
        schedules_.emplace_front(
            key, in_context([&] { return executable_->graph.path; },
                            [&] {
                                return make_schedule(*executable_, inputs,
                                                     [&](const Schedule& start) { return execute(start, inputs)[0]; });
                            }));
        if (schedules_.size() > schedules_kept) schedules_.pop_back();
    }
    return schedules_.front().second;
}

void Request::reserve(const MemoryPlan& memory) {
    if (slots_.size() < memory.slot_bytes.size()) slots_.resize(memory.slot_bytes.size());
    for (std::size_t slot = 0; slot < memory.slot_bytes.size(); ++slot) {
        if (slots_[slot] && slots_[slot]->size() >= memory.slot_bytes[slot]) continue;
        slots_[slot].reset();
        slots_[slot] = executable_->backend->allocate(memory.slot_bytes[slot]);
    }
}

void Request::enqueue(const Schedule& schedule, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    const auto buffer = [&](const Place& place) {
        return place.fixed ? place.fixed.get() : slots_[schedule.memory.slot_of[place.tensor]].get();
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (const auto& place = schedule.inputs[i])
            queue_->write(*buffer(*place), inputs[i].data(), inputs[i].get_byte_size());
    }
    Bindings bindings;
    for (const Step& step : schedule.steps) {
        bindings.inputs.clear();
        for (const Place& input : step.inputs) bindings.inputs.push_back(buffer(input));
        bindings.weights = step.weights;
        bindings.output = buffer(step.output);
        in_context([&] { return describe(*step.node); }, [&] { step.task->run(*queue_, bindings); });
        ++bindings.step;
    }
    for (const auto& [tensor, place] : schedule.outputs) {
        const Tensor& output = outputs.emplace_back(tensor.view.type, tensor.view.sizes);
        const std::size_t offset = output.get_size() == 0 ? 0 : bytes_for(tensor.view.type, tensor.view.offset);
        if (tensor.is_on_host()) {
            std::copy_n(tensor.storage->host + offset, output.get_byte_size(), static_cast<std::byte*>(output.data()));
        } else {
            queue_->read(*buffer(place), offset, output.data(), output.get_byte_size());
        }
    }
}

std::vector<Tensor> Request::execute(const Schedule& schedule, const std::vector<Tensor>& inputs) {
    reserve(schedule.memory);
    queue_->step_times.clear();
    std::vector<Tensor> outputs;
    std::exception_ptr error;
    try {
        enqueue(schedule, inputs, outputs);
    } catch (...) {
        // The device may still be using the caller's memory, and an earlier step may hold the real cause.
        error = std::current_exception();
    }
    if (const auto faulty = queue_->finish()) {
        const Step& step = schedule.steps[static_cast<std::size_t>(*faulty)];
        refuse("{}: {}", describe(*step.node), index_error(step.op));
    }
    if (error) std::rethrow_exception(error);
    return outputs;
}

std::vector<Tensor> Request::infer(const std::vector<Tensor>& inputs) {
    const Schedule& schedule = schedule_for(inputs);
    std::vector<Tensor> outputs =
        in_context([&] { return executable_->graph.path; }, [&] { return execute(schedule, inputs); });
    profile_.clear();
    for (std::size_t i = 0; executable_->settings.profiling && i < schedule.steps.size(); ++i) {
        profile_.emplace_back(describe(schedule.steps[i])).milliseconds = queue_->step_times[static_cast<int>(i)];
    }
    return outputs;
}

}  // namespace keel
