#include "runtime/request.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/elements.hpp"
#include "runtime/no_memory.hpp"

namespace keel {
namespace {

constexpr std::size_t planners_kept = 16;

void check_shape(const Port& port, const Shape& shape) {
    if (!port.shape) return;
    const auto misfit = [&](const std::string& bound) {
        refuse("its shape is {}, and the model needs {}{}", shape_text(shape), shape_text(*port.shape), bound);
    };
    if (shape.size() != port.bounds.size()) misfit("");
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const auto [least, most] = port.bounds[axis];
        if (shape[axis] >= least && shape[axis] <= most) continue;
        misfit(least == most ? ""
                             : fmt::format(" with axis {} {} {}", axis, shape[axis] < least ? "at least" : "at most",
                                           std::clamp(shape[axis], least, most)));
    }
}

}  // namespace

std::vector<TensorRef> borrowed(const std::vector<Tensor>& tensors) {
    std::vector<TensorRef> references;
    for (const Tensor& tensor : tensors) references.push_back(borrowed(tensor));
    return references;
}

Request::Request(std::shared_ptr<Executable> executable, std::shared_ptr<Workspace> shared)
    : executable_(std::move(executable)),
      workspace_(shared ? std::move(shared)
                        : std::make_shared<Workspace>(*executable_->backend, executable_->settings)),
      queue_(*workspace_->queue),
      states_(*executable_, queue_) {
    std::erase_if(workspace_->last_runs, [](const std::weak_ptr<LastRun>& run) { return run.expired(); });
    workspace_->last_runs.push_back(last_run_);
}

void Request::check_input(std::size_t index, const TensorRef& tensor) const {
    const Port& port = executable_->graph.inputs[index].port;
    const auto check = [&] {
        if (!tensor.storage) refuse("it was not given");
        // A body takes its tensors in the types in which they are kept.
        if (tensor.view.type != port.type && !arguments_.is_body)
            refuse("its type is {}, and the model needs {}", to_string(tensor.view.type), to_string(port.type));
        check_shape(port, tensor.view.sizes);
    };
    executable_->naming_file([&] { in_context([&] { return fmt::format("input '{}'", port.name); }, check); });
}

/// Puts it first. One whose schedule cannot be used again starts over anyway, so it takes no place from another.
void Request::choose_planner() {
    const std::vector<TensorRef>& inputs = arguments_.inputs;
    const auto unchanged = [&](const Planner& planner) { return planner.unchanged_inputs(inputs); };
    auto chosen = std::ranges::max_element(planners_, {}, unchanged);
    // From token to token a mask grows and the beams change, and the other inputs keep their shapes.
    // From one iteration of a body to the next, a few inputs move.
    const std::size_t enough = arguments_.is_body ? 0 : states_.count() == 0 ? inputs.size() : inputs.size() / 2;
    if (chosen == planners_.end() || (unchanged(*chosen) < enough && !chosen->continues(inputs))) {
        chosen = std::ranges::find(planners_, false, &Planner::is_reusable);
        if (chosen == planners_.end())
            chosen = planners_.insert(planners_.begin(), Planner(*executable_, states_, queue_, *this));
    }
    planners_.splice(planners_.begin(), planners_, chosen);
}

const Schedule& Request::plan() {
    for (std::size_t i = 0; i < arguments_.inputs.size(); ++i) check_input(i, arguments_.inputs[i]);
    choose_planner();
    try {
        const Schedule& schedule = executable_->naming_file([&]() -> const Schedule& {
            states_.settle();
            return planners_.front().update(arguments_);
        });
        if (planners_.size() > planners_kept && planners_.front().is_reusable()) planners_.pop_back();
        return schedule;
    } catch (...) {
        planners_.pop_front();
        throw;
    }
}

const Schedule& Request::schedule_for(const std::vector<TensorRef>& inputs, const std::vector<TensorRef>& targets) {
    arguments_.inputs = inputs;
    arguments_.targets = targets;
    arguments_.find_targets = nullptr;
    if (std::ranges::none_of(targets, [](const TensorRef& target) { return target.storage != nullptr; }))
        arguments_.targets.clear();
    return plan();
}

Buffer* Request::buffer_at(const Schedule& schedule, const Place& place) {
    const std::size_t inputs = arguments_.inputs.size();
    switch (place.kind) {
        case Place::Kind::planned:
            if (Buffer* kept = schedule.kept_buffer(place.index)) return kept;
            return workspace_->slots[schedule.memory.slot_of[place.index]].buffer.get();
        case Place::Kind::buffer: return place.buffer;
        case Place::Kind::bound:
            return place_on_device(*(place.index < inputs ? arguments_.inputs[place.index]
                                                          : arguments_.targets[place.index - inputs])
                                        .storage)
                .buffer;
        case Place::Kind::uploaded: return uploads_[place.index];
        case Place::Kind::held: return states_.held(place.index);
        default: return states_.assigned(place.index);
    }
}

/// All that the host gives goes first, so that nothing comes between the launches.
void Request::upload(const Schedule& schedule) {
    for (std::size_t i = 0; i < schedule.inputs.size(); ++i) {
        const Storage& given = *arguments_.inputs[i].storage;
        if (schedule.inputs[i] && given.host != nullptr)
            queue_.write(*buffer_at(schedule, *schedule.inputs[i]), 0, given.host, given.bytes);
    }
    const std::span pending = std::span(schedule.uploads).subspan(schedule.first_pending_upload);
    for (const auto& [node, draw] : schedule.draws) {
        if (std::ranges::count(pending, draw.start.storage) != 0) executable_->generators.advance(*node, draw);
    }
    std::unordered_map<const Storage*, Buffer*> written;
    uploads_.resize(schedule.uploads.size());
    for (std::size_t i = schedule.first_pending_upload; i < uploads_.size(); ++i) {
        const Storage* host = schedule.uploads[i].get();
        uploads_[i] = nullptr;
        if (host == nullptr) continue;
        const auto [entry, is_new] = written.try_emplace(host);
        if (is_new) {
            if (written.size() > upload_buffers_.size()) upload_buffers_.emplace_back();
            std::unique_ptr<Buffer>& buffer = upload_buffers_[written.size() - 1];
            if (!buffer || buffer->size() < host->bytes)
                buffer = executable_->backend->allocate(with_headroom(host->bytes));
            queue_.write(*(entry->second = buffer.get()), 0, host->host, host->bytes);
        }
        uploads_[i] = entry->second;
    }
}

/// Enqueues the launches of the last run again, where they have the same buffers and only some arguments differ.
bool Request::replay(const Schedule& schedule) {
    LastRun& last = *last_run_;
    std::vector<std::uint64_t> buffers;
    buffers.reserve(last.buffers.size());
    const auto add = [&](const Buffer* buffer) { buffers.push_back(buffer != nullptr ? buffer->serial : 0); };
    for (const std::size_t slot : schedule.memory.slot_of) buffers.push_back(slot);
    for (std::size_t i = 0; i < schedule.memory.slot_bytes.size(); ++i) add(workspace_->slots[i].buffer.get());
    std::ranges::for_each(uploads_, add);
    for (std::size_t i = 0; i < states_.count(); ++i)
        std::ranges::for_each(std::array{states_.held(i), states_.assigned(i)}, add);
    for (const std::vector<TensorRef>* tensors : {&arguments_.inputs, &arguments_.targets}) {
        for (const TensorRef& tensor : *tensors)
            add(tensor.storage && !tensor.is_on_host() ? place_on_device(*tensor.storage).buffer : nullptr);
    }
    std::swap(last.buffers, buffers);
    last.version = schedule.version;
    // One that is only half amended must not be used again.
    std::unique_ptr<Recording> recording = std::move(last.recording);
    if (!recording || last.buffers != buffers) return false;
    for (int number = 0; number < std::ssize(last.ops); ++number) {
        const std::shared_ptr<const PreparedOp>& op = schedule.steps[number]->prepared;
        if (op == last.ops[number]) continue;
        if (!op->task->amend(*recording, number, *last.ops[number]->task)) return false;
        last.ops[number] = op;
    }
    // The device reads it until the queue has finished, even if this throws.
    last.recording = std::move(recording);
    last.recording->replay();
    return true;
}

void Request::enqueue_steps(const Schedule& schedule) {
    Bindings bindings{.step = static_cast<int>(schedule.first_pending)};
    for (const Step* step : std::span(schedule.steps).subspan(schedule.first_pending)) {
        queue_.check_cancelled();
        bindings.inputs.clear();
        for (const Place& input : step->inputs) bindings.inputs.push_back(buffer_at(schedule, input));
        bindings.weights = step->weights;
        bindings.output = buffer_at(schedule, step->output);
        in_context([&] { return describe(*step->node); },
                   [&] {
                       workspace_->step_runner ? workspace_->step_runner(*step, queue_, bindings)
                                               : step->prepared->task->run(queue_, bindings);
                   });
        // A step on the host leaves no launch to replay.
        records_ = records_ && step->prepared->task->is_shareable();
        ++bindings.step;
    }
}

/// Where the device works in host memory, a large output keeps its buffer, and the next inference gets another.
Tensor Request::fetch_output(const Schedule& schedule, std::size_t index) {
    const auto& [tensor, place, origins, is_bound] = schedule.outputs[index];
    if (is_bound) return {};
    const std::size_t offset =
        tensor.view.count() == 0 ? 0 : place.offset + bytes_for(tensor.view.type, tensor.view.offset);
    Workspace::Slot& slot = workspace_->slots[index];
    if (const std::shared_ptr<std::byte> memory =
            schedule.memory.slot_bytes[index] != 0 ? slot.buffer->host_memory() : nullptr) {
        queue_.map(*slot.buffer, Access::read);
        slot.is_lent = std::make_shared<std::atomic<bool>>(true);
        const std::shared_ptr<void> lent(memory.get() + offset,
                                         [memory, is_lent = slot.is_lent](void*) { *is_lent = false; });
        return {tensor.view.type, tensor.view.sizes, lent};
    }
    Tensor output(tensor.view.type, tensor.view.sizes);
    if (tensor.is_on_host()) {
        std::copy_n(tensor.storage->host + offset, output.get_byte_size(), static_cast<std::byte*>(output.data()));
    } else if (output.get_size() != 0) {
        queue_.read(*buffer_at(schedule, place), offset, output.data(), output.get_byte_size());
    }
    return output;
}

void Request::enqueue(const Schedule& schedule, bool may_replay) {
    // A recording keeps its buffers alive, so each layer's old cache would stay until all had grown.
    const auto forget_recording = [&] { last_run_->recording.reset(); };
    if (last_run_->version != schedule.version) forget_recording();
    states_.reserve(schedule.changes, forget_recording);
    on_no_memory([] { return no_memory_for_activations; },
                 [&] { workspace_->reserve(schedule.memory, *executable_->backend); });
    queue_.step_times.clear();
    outputs_.clear();
    try {
        upload(schedule);
        records_ = may_replay && !workspace_->step_runner;
        if (records_ && replay(schedule)) {
            records_ = false;
        } else {
            enqueue_steps(schedule);
        }
        for (std::size_t i = 0; i < schedule.outputs.size(); ++i) outputs_.push_back(fetch_output(schedule, i));
    } catch (...) {
        // The device may still be using the caller's memory, and an earlier step may hold the real cause.
        wait(schedule);
        throw;
    }
}

/// Names the step that met bad data.
void Request::wait(const Schedule& schedule) {
    if (const auto faulty = queue_.finish()) {
        const Step& step = *schedule.steps[static_cast<std::size_t>(*faulty)];
        refuse("{}: {}", describe(*step.node), index_error(step.prepared->op));
    }
    for (std::size_t number = schedule.first_pending; executable_->settings.profiling && number < schedule.steps.size();
         ++number)
        schedule.steps[number]->milliseconds = queue_.step_times[static_cast<int>(number)];
}

std::vector<Tensor> Request::run_pending(const Schedule& schedule) {
    enqueue(schedule, false);
    wait(schedule);
    return std::exchange(outputs_, {});
}

void Request::start(const std::vector<TensorRef>& inputs, const std::vector<TensorRef>& targets) {
    const Schedule& schedule = schedule_for(inputs, targets);
    executable_->naming_file([&] { enqueue(schedule, planners_.front().is_reusable()); });
    running_ = &schedule;
}

void Request::start_and_find_targets(const std::vector<TensorRef>& inputs, TargetFinder find_targets) {
    arguments_ = {.inputs = inputs, .find_targets = std::move(find_targets)};
    const Schedule& schedule = plan();
    executable_->naming_file([&] { enqueue(schedule, planners_.front().is_reusable()); });
    running_ = &schedule;
}

std::vector<Tensor> Request::finish() {
    const Schedule& schedule = *std::exchange(running_, nullptr);
    executable_->naming_file([&] { wait(schedule); });
    std::vector<Tensor> outputs = std::exchange(outputs_, {});
    std::unique_ptr<Recording> launches = queue_.last_work();
    queue_.check_cancelled();
    if (LastRun& last = *last_run_; records_) {
        last.recording = std::move(launches);
        last.ops.clear();
        for (const Step* step : schedule.steps) last.ops.push_back(step->prepared);
    }
    states_.commit(schedule.changes);
    if (executable_->settings.profiling && !arguments_.is_body) profile_ = describe(schedule);
    return outputs;
}

void Request::abandon() {
    running_ = nullptr;
    queue_.finish();
    outputs_.clear();
}

std::vector<Tensor> Request::infer(const std::vector<Tensor>& inputs) {
    start(borrowed(inputs));
    return finish();
}

/// A body has the queue and the step runner of its parent, and slots of its own.
std::pair<Values, const Schedule*> Request::run_body(const Graph& body, std::vector<TensorRef> inputs) {
    if (!bodies_.contains(&body)) {
        const auto workspace = std::make_shared<Workspace>(workspace_->queue);
        workspace->step_runner = workspace_->step_runner;
        bodies_.try_emplace(&body, executable_->body(body), workspace);
    }
    Request& request = bodies_.at(&body);
    request.arguments_ = {.inputs = std::move(inputs), .is_body = true};
    const Schedule& schedule = request.plan();
    Values results;
    for (const ScheduledOutput& output : schedule.outputs) {
        TensorRef& tensor = request.arguments_.targets.emplace_back(output.tensor);
        if (output.is_bound) {
            const std::size_t bytes = bytes_for(tensor.view.type, tensor.view.count());
            const std::shared_ptr<Buffer> buffer = executable_->backend->allocate(bytes);
            tensor = {std::make_shared<DeviceStorage>(
                          DeviceStorage{{.bytes = bytes, .owner = buffer}, {Place::Kind::buffer, 0, buffer.get()}}),
                      TensorView::dense(tensor.view.type, tensor.view.sizes)};
        }
        results.push_back({body.values[body.outputs[results.size()].value].type, tensor.view.sizes, tensor});
    }
    request.enqueue(*(request.running_ = &schedule), request.planners_.front().is_reusable());
    request.finish();
    request.arguments_.targets.clear();
    return {std::move(results), &schedule};
}

}  // namespace keel
