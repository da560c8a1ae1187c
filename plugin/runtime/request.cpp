#include "runtime/request.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "runtime/room.hpp"

namespace keel {
namespace {

constexpr std::size_t planners_kept = 16;

std::string why_not_shape(const GraphPort& input, const Shape& shape) {
    if (!input.port.shape) return {};
    std::string needed = shape_text(*input.port.shape);
    if (shape.size() != input.port.bounds.size()) return needed;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const auto [least, most] = input.port.bounds[axis];
        if (shape[axis] >= least && shape[axis] <= most) continue;
        if (least == most) return needed;
        return fmt::format("{} with axis {} {} {}", needed, axis, shape[axis] < least ? "at least" : "at most",
                           std::clamp(shape[axis], least, most));
    }
    return {};
}

}  // namespace

Request::Request(std::shared_ptr<Executable> executable, std::shared_ptr<Workspace> shared)
    : executable_(std::move(executable)),
      workspace_(shared ? std::move(shared)
                        : std::make_shared<Workspace>(*executable_->backend, executable_->settings)),
      queue_(*workspace_->queue),
      states_(*executable_, queue_) {}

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

/// Puts it first. One whose schedule cannot be used again starts over anyway, so it takes no place from another.
void Request::choose_planner(const std::vector<Tensor>& inputs) {
    const auto unchanged = [&](const Planner& planner) { return planner.unchanged_inputs(inputs); };
    auto chosen = std::ranges::max_element(planners_, {}, unchanged);
    // From token to token a mask grows and the beams change, and the other inputs keep their shapes.
    const std::size_t enough = states_.count() == 0 ? inputs.size() : inputs.size() / 2;
    if (chosen == planners_.end() || unchanged(*chosen) < enough) {
        chosen = std::ranges::find(planners_, false, &Planner::is_reusable);
        if (chosen == planners_.end()) chosen = planners_.emplace(planners_.begin(), *executable_, states_);
    }
    planners_.splice(planners_.begin(), planners_, chosen);
}

const Schedule& Request::schedule_for(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) check_input(i, inputs[i]);
    choose_planner(inputs);
    try {
        const Schedule& schedule = in_context([&] { return executable_->graph.path; },
                                              [&]() -> const Schedule& {
                                                  states_.settle();
                                                  return planners_.front().update(inputs, [&](const Schedule& start) {
                                                      return execute(start, inputs)[0];
                                                  });
                                              });
        if (planners_.size() > planners_kept && planners_.front().is_reusable()) planners_.pop_back();
        return schedule;
    } catch (...) {
        planners_.pop_front();
        throw;
    }
}

Buffer* Request::upload(const Storage& host) {
    if (const auto known = uploaded_.find(&host); known != uploaded_.end()) return known->second;
    const std::size_t index = uploaded_.size();
    if (index == uploads_.size()) uploads_.emplace_back();
    std::unique_ptr<Buffer>& buffer = uploads_[index];
    if (!buffer || buffer->size() < host.bytes) buffer = executable_->backend->allocate(with_headroom(host.bytes));
    queue_.write(*buffer, 0, host.host, host.bytes);
    return uploaded_[&host] = buffer.get();
}

Buffer* Request::buffer_at(const Schedule& schedule, const Place& place) {
    switch (place.kind) {
        case Place::Kind::planned:
            if (Buffer* kept = schedule.kept_buffer(place.index)) return kept;
            return workspace_->slots[schedule.memory.slot_of[place.index]].buffer.get();
        case Place::Kind::constant: return place.buffer;
        case Place::Kind::uploaded: return upload(*place.host);
        case Place::Kind::held: return states_.held(place.index);
        default: return states_.assigned(place.index);
    }
}

void Request::enqueue(const Schedule& schedule, const std::vector<Tensor>& inputs) {
    uploaded_.clear();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (const auto& place = schedule.inputs[i])
            queue_.write(*buffer_at(schedule, *place), 0, inputs[i].data(), inputs[i].get_byte_size());
    }
    enqueue_steps(schedule, *workspace_, bindings_, [&](const Place& place) { return buffer_at(schedule, place); });
}

/// Where the device works in host memory, a large output keeps its buffer, and the next inference gets another.
Tensor Request::fetch_output(const Schedule& schedule, std::size_t index) {
    const TensorRef& tensor = schedule.outputs[index].tensor;
    const std::size_t offset = tensor.view.count() == 0 ? 0 : bytes_for(tensor.view.type, tensor.view.offset);
    Workspace::Slot& slot = workspace_->slots[index];
    if (const std::shared_ptr<std::byte> memory =
            schedule.memory.slot_bytes[index] != 0 ? slot.buffer->host_memory() : nullptr) {
        queue_.map(*slot.buffer, Access::read);
        slot.is_lent = std::make_shared<std::atomic<bool>>(true);
        const std::shared_ptr<void> borrowed(memory.get() + offset,
                                             [memory, is_lent = slot.is_lent](void*) { *is_lent = false; });
        return {tensor.view.type, tensor.view.sizes, borrowed};
    }
    Tensor output(tensor.view.type, tensor.view.sizes);
    if (tensor.is_on_host()) {
        std::copy_n(tensor.storage->host + offset, output.get_byte_size(), static_cast<std::byte*>(output.data()));
    } else {
        queue_.read(*buffer_at(schedule, schedule.outputs[index].place), offset, output.data(), output.get_byte_size());
    }
    return output;
}

std::vector<Tensor> Request::execute(const Schedule& schedule, const std::vector<Tensor>& inputs) {
    states_.reserve(schedule.changes);
    needing_room([] { return "there is no room for the activations of inputs this large"; },
                 [&] { workspace_->reserve(schedule.memory, *executable_->backend); });
    std::vector<Tensor> outputs;
    run_and_wait(schedule, queue_, [&] {
        enqueue(schedule, inputs);
        for (std::size_t i = 0; i < schedule.outputs.size(); ++i) outputs.push_back(fetch_output(schedule, i));
    });
    return outputs;
}

std::vector<Tensor> Request::infer(const std::vector<Tensor>& inputs) {
    const Schedule& schedule = schedule_for(inputs);
    std::vector<Tensor> outputs =
        in_context([&] { return executable_->graph.path; }, [&] { return execute(schedule, inputs); });
    states_.commit(schedule.changes);
    if (executable_->settings.profiling) profile_ = profile_of(schedule, executable_->graph, queue_);
    return outputs;
}

}  // namespace keel
