#include "runtime/planner.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/state/state.hpp"
#include "runtime/device_storage.hpp"
#include "runtime/half_tensors.hpp"
#include "runtime/room.hpp"

namespace keel {
namespace {

// More than the steps of one layer, so that the next layer finds them all.
constexpr std::size_t recent_ops_kept = 24;

std::shared_ptr<const Storage> storage_at(Place::Kind kind, std::size_t index) {
    return std::make_shared<DeviceStorage>(DeviceStorage{{}, {kind, index}});
}

TensorRef copy_to_host(const Tensor& tensor) {
    TensorRef copy = TensorRef::on_host(tensor.get_element_type(), tensor.get_shape());
    std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.get_byte_size(), copy.writable());
    return copy;
}

bool holds(const Storage& storage, const void* data, std::size_t bytes) {
    return storage.bytes == bytes &&
           std::equal(storage.host, storage.host + bytes, static_cast<const std::byte*>(data));
}

/// Whether a node that read one would be lowered in the same way from the other.
bool are_equivalent(const Value& first, const Value& second) {
    if (first.is_absent || second.is_absent) return first.is_absent == second.is_absent;
    if (first.known_shape != second.known_shape || first.tensor.view != second.tensor.view) return false;
    if (first.tensor.storage == second.tensor.storage) return true;
    return first.has_data() && second.has_data() &&
           holds(*first.tensor.storage, second.tensor.storage->host, second.tensor.storage->bytes);
}

bool use_same_tensors(const Step& first, const Step& second) {
    const auto are_same = [](const Place& a, const Place& b) { return a.kind == b.kind && a.index == b.index; };
    return are_same(first.output, second.output) && std::ranges::equal(first.inputs, second.inputs, are_same);
}

}  // namespace

Planner::Planner(Executable& executable, const States& states)
    : executable_(executable), states_(states), graph_(executable.graph) {
    for (std::size_t variable = 0; variable < states.count(); ++variable)
        variable_storages_.push_back(storage_at(Place::Kind::held, variable));
}

bool Planner::decides_a_shape(std::size_t input) const {
    return executable_.runs_on_host(graph_.producers[graph_.inputs[input].value]);
}

bool Planner::is_unchanged(std::size_t input, const Tensor& given) const {
    const Value& value = values_[graph_.inputs[input].value];
    return value.tensor.storage && value.known_shape == given.get_shape() &&
           (!decides_a_shape(input) || holds(*value.tensor.storage, given.data(), given.get_byte_size()));
}

std::size_t Planner::unchanged_inputs(const std::vector<Tensor>& inputs) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) count += is_unchanged(i, inputs[i]) ? 1 : 0;
    return count;
}

/// A variable that holds a value does not need what it would give after a reset.
void Planner::start_over() {
    values_ = graph_.values;
    unlisted_.assign(values_.size(), {});
    input_work_.assign(graph_.inputs.size(), {});
    output_work_.assign(graph_.outputs.size(), {});
    tensor_bytes_.clear();
    last_use_of_tensor_.clear();
    read_back_work_.clear();
    kept_.release_all();
    nodes_run_ = 0;
    schedule_ = {.outputs = std::vector<ScheduledOutput>(graph_.outputs.size())};
    schedule_.changes.variables.resize(graph_.variables.size());
    schedule_.changes.caches.resize(graph_.caches.size());
    is_stale_ = false;
    needs_slots_ = true;

    std::vector<bool> is_needed(graph_.nodes.size());
    for (const GraphPort& output : graph_.outputs) is_needed[graph_.producers[output.value]] = true;
    needed_.clear();
    for (NodeId id = graph_.nodes.size(); id-- > 0;) {
        const Node& node = graph_.nodes[id];
        if (!node.operation || !(is_needed[id] || node.operation->writes_state())) continue;
        needed_.push_back(id);
        const auto* read = node.as<ReadValue>();
        if (read != nullptr && states_.view(read->variable)) continue;
        for (const ValueId input : node.inputs) is_needed[graph_.producers[input]] = true;
    }
    std::ranges::reverse(needed_);
    node_work_.assign(needed_.size(), {});
    find_last_uses();
}

void Planner::find_last_uses() {
    last_use_of_value_.assign(values_.size(), 0);
    for (std::size_t position = 0; position < needed_.size(); ++position) {
        for (const ValueId input : graph_.nodes[needed_[position]].inputs) last_use_of_value_[input] = position;
    }
    for (const GraphPort& output : graph_.outputs) last_use_of_value_[output.value] = needed_.size();
}

const Schedule& Planner::update(const std::vector<Tensor>& inputs, const ReadBack& read_back) {
    for (std::size_t i = 0; !is_stale_ && i < states_.count(); ++i)
        is_stale_ = values_[graph_.variables[i].value].is_absent == states_.view(i).has_value();
    if (!is_stale_ && states_.count() == 0 && unchanged_inputs(inputs) == inputs.size()) return schedule_;
    const bool is_new = is_stale_;
    if (is_new) start_over();
    has_changed_.assign(values_.size(), false);
    for (std::size_t i = 0; i < inputs.size(); ++i) set_input(i, inputs[i]);
    for (std::size_t i = 0; i < states_.count(); ++i) set_variable(i);

    for (std::size_t position = 0; position < needed_.size(); ++position) {
        const Node& node = graph_.nodes[needed_[position]];
        // A cache's table of rows can change while its shape does not.
        if (!is_new && !node.operation->writes_state() &&
            std::ranges::none_of(node.inputs, [&](ValueId input) { return has_changed_[input]; }))
            continue;
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            if (!needs_read_back(needed_[position], i)) continue;
            is_stale_ = true;
            // The later nodes still have their steps of the last inference.
            if (!is_new) return update(inputs, read_back);
            bring_to_host(node.inputs[i], position, read_back);
        }
        add_node(position);
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
        if (!is_new && !has_changed_[graph_.outputs[i].value]) continue;
        const Place before = schedule_.outputs[i].place;
        const Place& now = (schedule_.outputs[i] = make_output(graph_.outputs[i].value, output_work_[i])).place;
        needs_slots_ = needs_slots_ || now.kind != before.kind || now.index != before.index;
    }
    schedule_.steps.resize(schedule_.first_pending);
    append_steps(std::span(node_work_).subspan(nodes_run_));
    append_steps(output_work_);
    if (std::exchange(needs_slots_, false) || is_stale_) {
        list_inputs();
        plan_slots(schedule_, tensor_bytes_);
    }
    return schedule_;
}

void Planner::append_steps(std::span<const Work> works) {
    for (const Work& work : works) {
        for (const Step& step : work.steps) schedule_.steps.push_back(&step);
    }
}

/// An input that is kept was written before an earlier read-back.
void Planner::list_inputs() {
    schedule_.inputs.clear();
    for (const Work& work : input_work_) {
        std::optional<Place>& place = schedule_.inputs.emplace_back();
        if (!work.storages.empty()) place = place_of({work.storages[0]});
        if (place && kept_.find(place->index) != nullptr) place.reset();
    }
}

void Planner::set_value(ValueId id, Value value) {
    if (are_equivalent(values_[id], value)) return;
    if (value.tensor.storage && !value.has_data()) {
        const Place& place = static_cast<const DeviceStorage&>(*value.tensor.storage).place;
        if (place.kind == Place::Kind::planned)
            last_use_of_tensor_[place.index] = std::max(last_use_of_tensor_[place.index], last_use_of_value_[id]);
    }
    values_[id] = std::move(value);
    has_changed_[id] = true;
}

void Planner::set_input(std::size_t index, const Tensor& given) {
    if (is_unchanged(index, given)) return;
    const ValueId id = graph_.inputs[index].value;
    start_work(input_work_[index], graph_.producer(id));
    set_value(id,
              {given.get_element_type(), given.get_shape(),
               decides_a_shape(index) ? copy_to_host(given) : allocate(given.get_element_type(), given.get_shape())});
}

void Planner::set_variable(std::size_t index) {
    const ValueId id = graph_.variables[index].value;
    std::optional<TensorView> view = states_.view(index);
    if (!view) return set_value(id, {.type = values_[id].type, .is_absent = true});
    set_value(id, {values_[id].type, view->sizes, {variable_storages_[index], std::move(*view)}});
}

bool Planner::needs_read_back(NodeId id, std::size_t input) const {
    const Node& node = graph_.nodes[id];
    return !values_[node.inputs[input]].has_data() &&
           (executable_.runs_on_host(id) ? node.as<ShapeOf>() == nullptr : node.operation->reads_on_host(input));
}

void Planner::add_node(std::size_t position) {
    const NodeId id = needed_[position];
    const Node& node = graph_.nodes[id];
    const bool on_host = executable_.runs_on_host(id);
    start_work(node_work_[position], node);
    if (!on_host) {
        origins_.push_back(id);
        for (const ValueId input : node.inputs) {
            if (graph_.producer(input).is_constant) origins_.push_back(graph_.producers[input]);
            origins_.insert(origins_.end(), unlisted_[input].begin(), unlisted_[input].end());
        }
    }
    HostLowering host;
    const Values inputs = gather_inputs(node, values_);
    Values results = on_host                         ? lower_node(node, inputs, host)
                     : executable_.keeps_in_half(id) ? lower_in_halves(node, inputs, *this)
                                                     : lower_node(node, inputs, *this);
    // Empty tensors take no steps, so the list would double at each residual sum.
    if (work_->steps.empty() && origins_.size() > limits::listed_origins) origins_.resize(limits::listed_origins);
    for (std::size_t i = 0; i < results.size(); ++i) {
        set_value(node.outputs[i], std::move(results[i]));
        unlisted_[node.outputs[i]].clear();
        if (work_->steps.empty()) unlisted_[node.outputs[i]] = origins_;
    }
    finish_work();
}

/// Keeps each tensor of the pending steps that a node from `position` on will read.
void Planner::keep_for_later(std::size_t position) {
    const auto keep = [&](const Place& place) {
        if (place.kind == Place::Kind::planned && last_use_of_tensor_[place.index] >= position &&
            kept_.find(place.index) == nullptr)
            kept_.keep(place.index, tensor_bytes_[place.index], *executable_.backend);
    };
    for (const Step* step : std::span(schedule_.steps).subspan(schedule_.first_pending)) {
        std::ranges::for_each(step->inputs, keep);
        keep(step->output);
    }
    schedule_.kept = &kept_;
}

/// Runs the steps since the last read-back, because a shape depends on what they compute.
void Planner::bring_to_host(ValueId id, std::size_t position, const ReadBack& read_back) {
    Work& work = read_back_work_.emplace_back();
    std::vector<ScheduledOutput> outputs = std::exchange(schedule_.outputs, {make_output(id, work)});
    append_steps(std::span(node_work_).subspan(nodes_run_, position - nodes_run_));
    append_steps({&work, 1});
    list_inputs();
    needing_room([] { return "there is no room for the activations of inputs this large"; },
                 [&] { keep_for_later(position); });
    plan_slots(schedule_, tensor_bytes_);
    values_[id].tensor = copy_to_host(read_back(schedule_));

    schedule_.outputs = std::move(outputs);
    schedule_.first_pending = schedule_.steps.size();
    nodes_run_ = position;
    kept_.release_before(position, last_use_of_tensor_);
}

ScheduledOutput Planner::make_output(ValueId id, Work& work) {
    const Value& value = values_[id];
    start_work(work, graph_.producer(id));
    origins_ = unlisted_[id].empty() ? std::vector{graph_.producers[id]} : unlisted_[id];
    TensorRef tensor = value.tensor;
    if (tensor.view.type != value.type || !tensor.view.is_dense()) {
        HostLowering host;
        Lowering& lowering = tensor.is_on_host() ? static_cast<Lowering&>(host) : *this;
        tensor = lowering.allocate(value.type, value.shape());
        lowering.copy(value.tensor, tensor);
    }
    finish_work();
    return {tensor, tensor.is_on_host() ? Place{.kind = Place::Kind::uploaded} : place_of(tensor), origins_};
}

void Planner::start_work(Work& work, const Node& node) {
    work_ = &work;
    node_ = &node;
    allocations_ = 0;
    origins_.clear();
    std::swap(replaced_steps_, work.steps);
    work.steps.clear();
}

void Planner::finish_work() {
    needs_slots_ = needs_slots_ || !std::ranges::equal(replaced_steps_, work_->steps, use_same_tensors);
}

/// A node gets the tensors that it had before, so that those which read them need not change.
TensorRef Planner::allocate(ElementType type, const Shape& shape) {
    if (allocations_ == work_->storages.size()) {
        work_->storages.push_back(storage_at(Place::Kind::planned, tensor_bytes_.size()));
        tensor_bytes_.push_back(0);
        last_use_of_tensor_.push_back(0);
        needs_slots_ = true;
    }
    TensorRef tensor = {work_->storages[allocations_++], TensorView::dense(type, shape)};
    const std::size_t bytes = with_headroom(bytes_for(type, element_count(shape)));
    needs_slots_ = std::exchange(tensor_bytes_[place_of(tensor).index], bytes) != bytes || needs_slots_;
    return tensor;
}

void Planner::assign(std::size_t variable, const TensorRef& tensor) {
    std::optional<TensorView>& next = schedule_.changes.variables[variable];
    next.reset();
    if (tensor.storage == variable_storages_[variable] && tensor.view == states_.view(variable)) return;
    next = TensorView::dense(storage_type(tensor.view.type), tensor.view.sizes);
    copy(tensor, {storage_at(Place::Kind::assigned, variable), *next});
}

CacheSpace Planner::extend(const CacheAddition& addition) {
    const KvCache& pair = graph_.caches[addition.cache];
    const Cache& cache = states_.cache(addition.cache);
    const CacheContents& next = schedule_.changes.caches[addition.cache].emplace(cache.after(addition, key_rows_));
    if (pair.mask) {
        const GraphPort& mask = graph_.inputs[*pair.mask];
        const std::int64_t columns = values_[mask.value].shape()[1];
        if (columns < next.length) {
            refuse(
                "input '{}' has {} columns, and must have {}: {} for the tokens in the KV cache, and {} for the new "
                "ones",
                mask.port.name, columns, next.length, next.length - addition.keys[2], addition.keys[2]);
        }
    }
    const std::shared_ptr<const Storage>& storage = variable_storages_[pair.keys];
    return {{storage, next.view(0)}, {storage, next.view(1)}, next.key_rows, cache.contents().has_value()};
}

Place Planner::place_of(const TensorRef& tensor) const {
    if (!tensor.is_on_host()) return static_cast<const DeviceStorage&>(*tensor.storage).place;
    Buffer* constant = executable_.constant(*tensor.storage);
    if (constant != nullptr) return {.kind = Place::Kind::constant, .buffer = constant};
    return {.kind = Place::Kind::uploaded, .host = tensor.storage};
}

std::shared_ptr<const PreparedOp> Planner::prepare(KernelDesc op) {
    for (const auto& recent : recent_ops_) {
        if (recent->uses_fallback == node_->uses_fallback && recent->op == op) return recent;
    }
    auto prepared = prepare_op(std::move(op), *node_, *executable_.backend, executable_.settings);
    if (prepared->task->is_shareable()) recent_ops_.push_front(prepared);
    if (recent_ops_.size() > recent_ops_kept) recent_ops_.pop_back();
    return prepared;
}

void Planner::submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                     const std::shared_ptr<const Weights>& weights) {
    if (node_->operation && node_->operation->rounds_output() && op.kind() != OpKind::copy) op.promise = node_->promise;
    const auto add_step = [&](KernelDesc work, Buffer* packed) {
        const std::size_t input_count = work.inputs.size();
        // A Concat has a step for each input, and only the first lists all that lies behind them.
        const auto listed = work_->steps.empty() ? origins_.size() : std::min(origins_.size(), limits::listed_origins);
        const std::span origins = std::span(origins_).first(listed);
        Step& step = work_->steps.emplace_back(Step{.node = node_,
                                                    .origins = {origins.begin(), origins.end()},
                                                    .prepared = prepare(std::move(work)),
                                                    .output = place_of(output),
                                                    .weights = packed});
        step.inputs.reserve(input_count);
        for (const TensorRef& input : inputs) step.inputs.push_back(place_of(input));
        step.inputs.resize(input_count, step.output);
    };
    if (!weights) return add_step(std::move(op), nullptr);
    const std::vector<WeightPiece>& pieces = executable_.packed(*weights);
    if (pieces.size() == 1) return add_step(std::move(op), pieces[0].buffer.get());
    for (const WeightPiece& piece : pieces) add_step(op_for_piece(op, piece), piece.buffer.get());
}

}  // namespace keel
