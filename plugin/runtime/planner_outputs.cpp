// The ways in which a tensor leaves a schedule: as an output, back to the host, or into a body.
#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "runtime/no_memory.hpp"
#include "runtime/planner.hpp"

namespace keel {
namespace {

constexpr std::int64_t longest_list = 256;

/// Null for a tensor on the host, and for an output that has no target.
const Place* place_in_buffer(const TensorRef& tensor) {
    return tensor.storage && !tensor.is_on_host() ? &place_on_device(*tensor.storage) : nullptr;
}

/// The bytes of a caller's buffer that a tensor takes. One on the host takes none.
struct Extent {
    explicit Extent(const TensorRef& tensor) {
        if (const Place* place = place_in_buffer(tensor)) {
            memory = place->buffer->identity();
            first = place->offset;
            end = first + tensor.storage->bytes;
        }
    }
    bool overlaps(const Extent& other) const {
        return memory == other.memory && first < other.end && other.first < end;
    }

    const void* memory = nullptr;
    std::size_t first = 0;
    std::size_t end = 0;
};

}  // namespace

/// Other buffers alone need no new plan, as long as they overlap in the same way. Nor does a cache that has grown.
bool Planner::targets_have_moved(const Arguments& arguments) {
    std::vector<Extent> inputs;
    for (std::size_t i = 0; !arguments.targets.empty() && i < arguments.inputs.size(); ++i)
        inputs.emplace_back(arguments.inputs[i]);
    is_over_past_.assign(is_over_past_.size(), false);
    std::vector<std::int64_t> layout;
    for (std::size_t i = 0; i < arguments.targets.size(); ++i) {
        const TensorRef& target = arguments.targets[i];
        const Extent extent(target);
        layout.push_back(extent.memory != nullptr ? static_cast<std::int64_t>(extent.first) : -1);
        if (extent.memory == nullptr) continue;
        const std::optional<std::size_t> past = past_of_[i];
        layout.insert(layout.end(), {static_cast<std::int64_t>(target.view.type), std::ssize(target.view.sizes)});
        if (!past) layout.insert(layout.end(), target.view.sizes.begin(), target.view.sizes.end());
        std::size_t overlaps = 0;
        for (std::size_t input = 0; input < inputs.size(); ++input) {
            if (!inputs[input].overlaps(extent)) continue;
            layout.push_back(static_cast<std::int64_t>(input));
            ++overlaps;
        }
        is_over_past_[i] = past && overlaps == 1 && inputs[*past].memory == extent.memory &&
                           inputs[*past].first == extent.first && arguments.inputs[*past].view == target.view;
        layout.push_back(is_over_past_[i] ? -2 : -1);
    }
    std::swap(layout, target_layout_);
    return layout != target_layout_;
}

/// Whether the target of each cache has the shape that is planned for it.
bool Planner::presents_fit(const Arguments& arguments) const {
    for (std::size_t i = 0; i < arguments.targets.size(); ++i) {
        const TensorRef& target = arguments.targets[i];
        if (past_of_[i] && target.storage && target.view.sizes != schedule_.outputs[i].tensor.view.sizes) return false;
    }
    return true;
}

/// Whether this is the target of a cache that the node in hand writes straight there.
bool Planner::is_own_present(const Place& place) const {
    if (place.kind != Place::Kind::bound || place.index < graph_.inputs.size()) return false;
    const std::size_t index = place.index - graph_.inputs.size();
    return past_of_[index] && &graph_.producer(graph_.outputs[index].value) == node_;
}

/// A cache that has only grown keeps its steps and its place. False for any other output.
bool Planner::follow_present(std::size_t index) {
    ScheduledOutput& output = schedule_.outputs[index];
    Value value;
    copy_value(graph_.outputs[index].value, value);
    if (!past_of_[index] || !output.is_bound || output.place.kind != Place::Kind::bound ||
        value.tensor.storage != output.tensor.storage || !value.tensor.view.is_dense())
        return false;
    output.tensor = value.tensor;
    return true;
}

/// Asks for the targets, if that is still to do. The shapes of the outputs must be up to date.
bool Planner::finds_other_targets(Arguments& arguments) {
    if (!arguments.find_targets) return false;
    std::vector<Shape> shapes;
    shapes.reserve(graph_.outputs.size());
    Value value;
    for (const GraphPort& output : graph_.outputs) {
        copy_value(output.value, value);
        shapes.push_back(value.shape());
    }
    arguments.targets = std::exchange(arguments.find_targets, nullptr)(shapes);
    if (std::ranges::none_of(arguments.targets, [](const TensorRef& target) { return target.storage != nullptr; }))
        arguments.targets.clear();
    return targets_have_moved(arguments);
}

bool Planner::may_overwrite(std::size_t input, std::size_t output) {
    const auto port = std::ranges::find(graph_.outputs, node_->outputs[output], &GraphPort::value);
    const auto index = static_cast<std::size_t>(port - graph_.outputs.begin());
    if (port == graph_.outputs.end() || !is_over_past_[index]) return false;
    const ValueId past = graph_.inputs[*past_of_[index]].value;
    return is_in_place_[index] = node_->inputs[input] == past && element_reads_[past] == 1;
}

TensorRef Planner::made_dense(const TensorRef& tensor, ElementType type, bool needs_own_tensor) {
    const auto is_whole = [&] {
        const Place* place = place_in_buffer(tensor);
        return place != nullptr && place->kind == Place::Kind::planned &&
               tensor_bytes_[place->index] == bytes_for(type, tensor.view.count());
    };
    if (tensor.view.type == type && tensor.view.is_dense() && (!needs_own_tensor || is_whole())) return tensor;
    HostLowering host;
    Lowering& lowering = tensor.is_on_host() && !needs_own_tensor ? static_cast<Lowering&>(host) : *this;
    TensorRef dense = lowering.allocate(type, tensor.view.sizes);
    lowering.copy(tensor, dense);
    return dense;
}

void Planner::make_output(std::size_t index, const Arguments& arguments) {
    const GraphPort& port = graph_.outputs[index];
    Value value;
    copy_value(port.value, value);
    const TensorView* target =
        index < arguments.targets.size() && arguments.targets[index].storage ? &arguments.targets[index].view : nullptr;
    // A port with no name is a front end's own, and takes the elements in order.
    if (target != nullptr && (port.port.names.empty() ? target->count() != element_count(value.shape())
                                                      : target->type != value.type || target->sizes != value.shape())) {
        refuse("output '{}' is {} {}, and its tensor is {} {}", port.port.name, to_string(value.type),
               shape_text(value.shape()), to_string(target->type), shape_text(target->sizes));
    }
    start_work(output_work_[index], graph_.producer(port.value));
    origins_ = unlisted_[port.value].empty() ? std::vector{node_} : unlisted_[port.value];
    // An output without a target is fetched last, when another's target may have overwritten the input that it is.
    const Place* source = place_in_buffer(value.tensor);
    const bool needs_copy = !arguments.targets.empty() && source != nullptr && source->kind == Place::Kind::bound;
    const TensorRef tensor = is_in_place_[index] ? value.tensor
                             : target != nullptr ? made_dense(value.tensor, target->type, true)
                             : arguments.is_body ? made_dense(value.tensor, storage_type(value.type), !value.has_data())
                                                 : made_dense(value.tensor, value.type, needs_copy);
    finish_work();
    const Place place = tensor.is_on_host() ? Place{Place::Kind::uploaded} : place_of(tensor);
    is_rearranged_ |= place != schedule_.outputs[index].place;
    schedule_.outputs[index] = {tensor, place, origins_, is_in_place_[index]};
}

/// The steps that make an output write it straight to its target, unless one from the first of them on reads there.
void Planner::bind_output(std::size_t index, const Arguments& arguments) {
    ScheduledOutput& output = schedule_.outputs[index];
    const Place* given = index < arguments.targets.size() ? place_in_buffer(arguments.targets[index]) : nullptr;
    if (output.is_bound || (arguments.is_body ? output.tensor.is_on_host() : given == nullptr)) return;
    const Place target = {Place::Kind::bound, graph_.inputs.size() + index, nullptr,
                          given != nullptr ? given->offset : 0};
    const Place own = output.place;
    const auto is_under_target = [&](const Place& place) {
        return given != nullptr && place.kind == Place::Kind::bound && place.index < graph_.inputs.size() &&
               Extent(arguments.inputs[place.index]).overlaps(Extent(arguments.targets[index]));
    };
    const auto touches_target = [&](const Draft& draft) {
        return is_under_target(draft.step->output) || std::ranges::any_of(draft.step->inputs, is_under_target);
    };
    const auto first = std::ranges::find(drafts_, own, [](const Draft& draft) { return draft.step->output; });
    if (own.kind == Place::Kind::planned && first != drafts_.end() && kept_.find(own.index) == nullptr &&
        std::none_of(first, drafts_.end(), touches_target)) {
        for (Draft& draft : std::span(first, drafts_.end())) {
            std::ranges::replace(draft.step->inputs, own, target);
            if (draft.step->output == own) draft.step->output = target;
        }
        for (ScheduledOutput& other : schedule_.outputs) {
            if (other.place == own) other.place = target;
        }
        // This planner made the storage, and a node that is lowered again must find it here.
        auto& storage = static_cast<DeviceStorage&>(const_cast<Storage&>(*output.tensor.storage));
        storage.place = target;
        storage.bytes = tensor_bytes_[own.index];
    } else {
        start_work(output_work_.emplace_back(), graph_.producer(graph_.outputs[index].value));
        origins_ = output.origins;
        copy(output.tensor, {std::make_shared<DeviceStorage>(DeviceStorage{{}, target}),
                             TensorView::dense(output.tensor.view.type, output.tensor.view.sizes)});
        finish_work();
    }
    output.is_bound = true;
}

/// Runs the steps since the last such run, those of the node in hand too. Tensors that are still needed are kept.
std::vector<Tensor> Planner::run_so_far(std::vector<ScheduledOutput> outputs, const Values& kept) {
    is_stale_ = true;
    finish_work();
    prepare_drafts();
    list_steps(position_);
    for (const Step& step : early_steps_.emplace_back(std::exchange(work_->steps, {})))
        schedule_.steps.push_back(&step);
    steps_.clear();
    const auto keep = [&](const Place& place) {
        if (place.kind == Place::Kind::planned && last_use_of_tensor_[place.index] >= position_ &&
            kept_.find(place.index) == nullptr)
            kept_.keep(place.index, with_headroom(tensor_bytes_[place.index]), *executable_.backend);
    };
    bool has_work = !outputs.empty() || schedule_.first_pending < schedule_.steps.size();
    on_no_memory([] { return no_memory_for_activations; },
                 [&] {
                     for (const Step* step : std::span(schedule_.steps).subspan(schedule_.first_pending)) {
                         std::ranges::for_each(step->inputs, keep);
                         keep(step->output);
                     }
                     for (const Value& value : kept) {
                         const Place* place = place_in_buffer(value.tensor);
                         if (place == nullptr || place->kind != Place::Kind::planned) continue;
                         has_work |= kept_.find(place->index) == nullptr;
                         keep(*place);
                     }
                 });
    schedule_.kept = &kept_;
    if (!has_work) return {};
    std::swap(schedule_.outputs, outputs);
    plan_slots(schedule_, tensor_bytes_);
    std::vector<Tensor> results = runner_.run_pending(schedule_);
    schedule_.outputs = std::move(outputs);
    schedule_.first_pending = schedule_.steps.size();
    schedule_.first_pending_upload = schedule_.uploads.size();
    kept_.release_before(position_, last_use_of_tensor_);
    return results;
}

TensorRef Planner::to_host(const TensorRef& tensor) {
    if (tensor.is_on_host()) return tensor;
    const TensorRef dense = made_dense(tensor, tensor.view.type, false);
    const Tensor read = run_so_far({{dense, place_of(dense)}}, {})[0];
    TensorRef copy = TensorRef::on_host(dense.view.type, dense.view.sizes);
    std::copy_n(static_cast<const std::byte*>(read.data()), read.get_byte_size(), copy.writable());
    return copy;
}

/// For a node whose shape depends on what the device computes.
void Planner::read_back(ValueId id) {
    Value& value = values_[id];
    value.tensor = to_host(made_dense(value.tensor, value.type, false));
}

Values Planner::call(const Graph& body, const Values& inputs) {
    run_so_far({}, inputs);
    std::vector<TensorRef> tensors;
    for (const Value& input : inputs) {
        TensorRef& tensor = tensors.emplace_back(input.tensor);
        // A large constant is on the device already. A short one may decide a shape.
        Buffer* constant =
            input.has_data() && tensor.view.count() > longest_list ? executable_.constant(*tensor.storage) : nullptr;
        if (constant != nullptr) {
            tensor = in_buffer(*constant, 0, constant->size(), tensor.view);
        } else if (input.has_data()) {
            tensor = TensorRef::on_host(tensor.view.type, tensor.view.sizes);
            HostLowering().copy(input.tensor, tensor);
        } else {
            const Place& place = place_on_device(*tensor.storage);
            Buffer& buffer = *runner_.buffer_at(schedule_, place);
            tensor = in_buffer(buffer, place.offset, buffer.size() - place.offset, tensor.view);
        }
    }
    auto [results, ran] = runner_.run_body(body, std::move(tensors));
    for (std::size_t number = 0; number < ran->steps.size(); ++number) {
        const Step& step = *ran->steps[number];
        const auto [entry, is_first] = body_steps_.try_emplace({step.node, number}, step);
        if (is_first) schedule_.steps.push_back(&entry->second);
        if (!is_first) entry->second.milliseconds += step.milliseconds;
    }
    schedule_.first_pending = schedule_.steps.size();
    return std::move(results);
}

}  // namespace keel
