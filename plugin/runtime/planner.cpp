#include "runtime/planner.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/attention/cache_update.hpp"
#include "ops/concat/concat.hpp"
#include "ops/state/state.hpp"
#include "runtime/half_tensors.hpp"
#include "runtime/shared_ops.hpp"

namespace keel {
namespace {

// More than the steps of one layer, so that the next layer finds them all.
constexpr std::size_t recent_ops_kept = 24;

std::shared_ptr<const Storage> storage_at(const Place& place) {
    return std::make_shared<DeviceStorage>(DeviceStorage{{}, place});
}

bool hold_same_bytes(const Storage& first, const Storage& second) {
    return &first == &second ||
           std::ranges::equal(std::span(first.host, first.bytes), std::span(second.host, second.bytes));
}

bool use_same_tensors(const Step& first, const Step& second) {
    return first.output == second.output && first.inputs == second.inputs && first.weights == second.weights;
}

bool is_for(const std::shared_ptr<const PreparedOp>& known, const KernelDesc& op, const Node& node) {
    return known && known->uses_fallback == node.uses_fallback && known->op == op;
}

/// A GEMM may have only its columns open, as where it makes the angles of RoPE.
bool has_open_rows(const Graph& graph, const Node& node, OpKind kind) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) {
        const std::optional<Shape>& shape = graph.values[id].known_shape;
        if (!shape) return true;
        return !is_static(kind == OpKind::gemm && shape->size() >= 2 ? Shape{shape->end()[-2]} : *shape);
    });
}

void add_offset(TensorView& view, const Place& place) {
    const std::size_t width = bytes_for(view.type, 1);
    if (place.offset % width != 0) refuse("a tensor of {} starts at byte {}", to_string(view.type), place.offset);
    view.offset += static_cast<std::int64_t>(place.offset / width);
}

std::vector<std::optional<std::size_t>> find_pasts(const Graph& graph) {
    constexpr std::size_t cache_rank = 4;
    std::vector<std::optional<std::size_t>> pasts;
    for (const GraphPort& output : graph.outputs) {
        std::optional<std::size_t>& past = pasts.emplace_back();
        const Node& node = graph.producer(output.value);
        const auto part =
            static_cast<std::size_t>(std::ranges::find(node.outputs, output.value) - node.outputs.begin());
        if ((node.as<CacheUpdate>() == nullptr && node.as<Concat>() == nullptr) || part > 1) continue;
        const auto input = std::ranges::find(graph.inputs, node.inputs[part], &GraphPort::value);
        if (input != graph.inputs.end() && input->port.shape && input->port.shape->size() == cache_rank)
            past = input - graph.inputs.begin();
    }
    return pasts;
}

}  // namespace

bool have_same_form(const Value& first, const Value& second) {
    if (first.is_absent || second.is_absent) return first.is_absent == second.is_absent;
    const TensorRef& one = first.tensor;
    const TensorRef& other = second.tensor;
    if (first.type != second.type || first.known_shape != second.known_shape || one.view != other.view) return false;
    if (one.is_on_host() != other.is_on_host() || one.is_constant() != other.is_constant()) return false;
    return !one.is_on_host() || hold_same_bytes(*one.storage, *other.storage);
}

Planner::Planner(Executable& executable, const States& states, const Queue& queue, EarlyRunner& runner)
    : executable_(executable),
      states_(states),
      queue_(queue),
      runner_(runner),
      graph_(executable.graph),
      past_of_(find_pasts(graph_)),
      is_over_past_(graph_.outputs.size()) {
    for (std::size_t variable = 0; variable < states.count(); ++variable)
        variable_storages_.push_back(storage_at({Place::Kind::held, variable}));
}

bool Planner::is_unchanged(std::size_t input, const TensorRef& given) const {
    const TensorRef& known = values_[graph_.inputs[input].value].tensor;
    if (!known.storage || known.view != given.view) return false;
    if (known.is_on_host()) return given.is_on_host() && hold_same_bytes(*known.storage, *given.storage);
    const Place& place = place_on_device(*known.storage);
    if (given.is_on_host()) return place.kind == Place::Kind::planned;
    return place.kind == Place::Kind::bound && place.offset == place_on_device(*given.storage).offset;
}

std::size_t Planner::unchanged_inputs(const std::vector<TensorRef>& inputs) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) count += is_unchanged(i, inputs[i]) ? 1 : 0;
    return count;
}

/// From token to token the past and the mask grow, and the tokens keep their shape. After a prompt, nothing does.
bool Planner::continues(const std::vector<TensorRef>& inputs) const {
    if (is_stale_ || std::ranges::none_of(past_of_, [](const auto& past) { return past.has_value(); })) return false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (is_unchanged(i, inputs[i]) && std::ranges::count(past_of_, std::optional(i)) == 0) return true;
    }
    return false;
}

void Planner::start_over() {
    values_ = graph_.values;
    varies_.assign(values_.size(), false);
    unlisted_.assign(values_.size(), {});
    input_work_.assign(graph_.inputs.size(), {});
    output_work_.assign(graph_.outputs.size(), {});
    is_in_place_.assign(graph_.outputs.size(), false);
    tensor_bytes_.clear();
    drafts_.clear();
    last_ops_ = std::exchange(own_ops_, {});
    originals_.reset();
    last_use_of_tensor_.clear();
    early_steps_.clear();
    body_steps_.clear();
    body_results_.clear();
    kept_.release_all();
    schedule_ = {.outputs = std::vector<ScheduledOutput>(graph_.outputs.size())};
    schedule_.changes.variables.resize(graph_.variables.size());
    schedule_.changes.caches.resize(graph_.caches.size());
    is_stale_ = false;
    is_new_ = is_rearranged_ = true;

    std::vector<bool> is_needed(graph_.nodes.size());
    for (const GraphPort& output : graph_.outputs) is_needed[graph_.producers[output.value]] = true;
    needed_.clear();
    for (NodeId id = graph_.nodes.size(); id-- > 0;) {
        const Node& node = graph_.nodes[id];
        if (!node.operation || !(is_needed[id] || node.operation->writes_state())) continue;
        needed_.push_back(id);
        // A variable that holds a value does not need what it would give after a reset.
        const auto* read = node.as<ReadValue>();
        if (read != nullptr && states_.holds_value(read->variable)) continue;
        for (const ValueId input : node.inputs) is_needed[graph_.producers[input]] = true;
    }
    std::ranges::reverse(needed_);
    node_work_.assign(needed_.size(), {});
    nodes_listed_ = 0;

    last_use_of_value_.assign(values_.size(), 0);
    element_reads_.assign(values_.size(), 0);
    for (std::size_t position = 0; position < needed_.size(); ++position) {
        const Node& node = graph_.nodes[needed_[position]];
        for (const ValueId input : node.inputs) {
            last_use_of_value_[input] = position;
            element_reads_[input] += node.operation->reads_only_shapes() ? 0 : 1;
        }
    }
    for (const GraphPort& output : graph_.outputs) {
        last_use_of_value_[output.value] = needed_.size();
        ++element_reads_[output.value];
    }
}

const Schedule& Planner::update(Arguments& arguments) {
    if (!arguments.find_targets && targets_have_moved(arguments)) is_stale_ = true;
    for (std::size_t i = 0; !is_stale_ && i < states_.count(); ++i)
        is_stale_ = values_[graph_.variables[i].value].is_absent == states_.holds_value(i);
    if (!is_stale_ && states_.count() == 0 && unchanged_inputs(arguments.inputs) == arguments.inputs.size()) {
        if (!finds_other_targets(arguments) && presents_fit(arguments)) return schedule_;
        is_stale_ = true;
    }
    is_new_ = is_rearranged_ = needs_slots_ = false;
    if (is_stale_ || !lower_changes(arguments)) {
        // Steps may run while they are planned, so none overwrites an input until the targets are known.
        if (arguments.find_targets) is_over_past_.assign(is_over_past_.size(), false);
        const std::vector<bool> assumed = is_over_past_;
        start_over();
        lower_changes(arguments);
        if (is_over_past_ != assumed) {
            start_over();
            lower_changes(arguments);
        }
    }
    prepare_drafts();
    if (originals_) {
        for (const std::size_t position : *originals_) update_repeats(node_work_[position]);
    } else if (!is_new_ &&
               (arguments.targets.empty() ? !graph_.caches.empty() : std::ranges::count(is_in_place_, true) != 0)) {
        find_repeats();
    }
    if (is_rearranged_) {
        if (!is_stale_) nodes_listed_ = 0;
        schedule_.steps.resize(schedule_.first_pending);
        list_steps(needed_.size());
        for (const Work& work : output_work_) {
            for (const Step& step : work.steps) schedule_.steps.push_back(&step);
        }
        static std::atomic<std::uint64_t> versions = 0;
        schedule_.version = ++versions;
    }
    if (is_rearranged_ || needs_slots_) plan_slots(schedule_, tensor_bytes_);
    return schedule_;
}

/// False where the last schedule cannot be mended, and must be made anew.
bool Planner::lower_changes(Arguments& arguments) {
    if (originals_ && !caches_still_repeat()) return false;
    has_changed_.assign(values_.size(), false);
    position_ = 0;
    for (std::size_t i = 0; i < arguments.inputs.size(); ++i) set_input(i, arguments.inputs[i]);
    for (std::size_t i = 0; i < states_.count(); ++i) set_variable(i);

    const auto has_changed = [&](ValueId id) { return has_changed_[originals_ ? original_[id] : id]; };
    for (std::size_t next = 0; next < (originals_ ? originals_->size() : needed_.size()); ++next) {
        // A node that is not among the originals may be out of date then, and a later one would refuse its shape.
        if (originals_ && is_rearranged_) return false;
        const std::size_t position = originals_ ? (*originals_)[next] : next;
        const Node& node = graph_.nodes[needed_[position]];
        // A cache's table of rows can change while its shape does not.
        if (!is_new_ && std::ranges::none_of(node.inputs, has_changed) &&
            (states_.count() == 0 || !node.operation->writes_state()))
            continue;
        // A read-back or a body runs all steps so far, and the later nodes still have theirs of the last inference.
        if (!is_new_ && (!node.operation->bodies().empty() || node.operation->finds_own_shapes())) return false;
        for (std::size_t i = 0; !is_new_ && i < node.inputs.size(); ++i) {
            if (needs_read_back(needed_[position], i)) return false;
        }
        add_node(position);
    }
    position_ = needed_.size();
    if (finds_other_targets(arguments) && !is_new_) return false;
    const bool has_targets = !arguments.targets.empty() || arguments.is_body;
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
        if (!is_new_ && !has_changed(graph_.outputs[i].value)) continue;
        if (is_new_ || !has_targets) {
            make_output(i, arguments);
        } else if (!follow_present(i)) {
            return false;
        }
    }
    if (!is_new_ && !presents_fit(arguments)) return false;
    for (std::size_t i = 0; is_new_ && has_targets && i < graph_.outputs.size(); ++i) bind_output(i, arguments);
    return is_new_ || !is_rearranged_ || !(originals_ || has_targets);
}

/// Appends the steps of the nodes before position `end`.
void Planner::list_steps(std::size_t end) {
    for (; nodes_listed_ < end; ++nodes_listed_) {
        for (const Step& step : node_work_[nodes_listed_].steps) schedule_.steps.push_back(&step);
    }
    schedule_.inputs.clear();
    for (std::size_t i = 0; i < input_work_.size(); ++i) {
        std::optional<Place>& place = schedule_.inputs.emplace_back();
        if (!input_work_[i].storages.empty()) place = place_on_device(*input_work_[i].storages[0]);
        // An input that is kept was written before an earlier read-back.
        if (place && kept_.find(place->index) != nullptr) place.reset();
    }
}

void Planner::set_value(ValueId id, Value value) {
    const Value& known = values_[id];
    const bool has_moved = known.tensor.storage != value.tensor.storage && !(known.has_data() && value.has_data());
    if (!has_moved && have_same_form(known, value)) return;
    if (value.tensor.storage && !value.has_data()) {
        const Place& place = place_on_device(*value.tensor.storage);
        if (place.kind == Place::Kind::planned)
            last_use_of_tensor_[place.index] = std::max(last_use_of_tensor_[place.index], last_use_of_value_[id]);
    }
    // Repeats were found on the assumption that no other value changes, and that none moves.
    if (originals_ && (!varies_[id] || has_moved)) is_rearranged_ = true;
    if (!is_new_) varies_[id] = true;
    values_[id] = std::move(value);
    has_changed_[id] = true;
}

void Planner::set_input(std::size_t index, const TensorRef& given) {
    if (is_unchanged(index, given)) return;
    const ValueId id = graph_.inputs[index].value;
    start_work(input_work_[index], graph_.producer(id));
    TensorRef tensor = given;
    if (!given.is_on_host()) {
        tensor.storage = storage_at({Place::Kind::bound, index, nullptr, place_on_device(*given.storage).offset});
    } else if (executable_.runs_on_host(graph_.producers[id])) {
        // Its elements decide a shape, and the caller may change them.
        tensor = TensorRef::on_host(given.view.type, given.view.sizes);
        std::copy_n(given.storage->host, tensor.storage->bytes, tensor.writable());
    } else {
        tensor = allocate(given.view.type, given.view.sizes);
    }
    set_value(id, {values_[id].type, given.view.sizes, tensor});
}

void Planner::set_variable(std::size_t index) {
    const ValueId id = graph_.variables[index].value;
    if (originals_ && original_[id] != id) return;
    std::optional<TensorView> view = states_.view(index);
    if (!view) return set_value(id, {.type = values_[id].type, .is_absent = true});
    set_value(id, {values_[id].type, view->sizes, {variable_storages_[index], std::move(*view)}});
}

bool Planner::needs_read_back(NodeId id, std::size_t input) const {
    const Node& node = graph_.nodes[id];
    const bool is_read =
        executable_.runs_on_host(id) ? !node.operation->reads_only_shapes() : node.operation->reads_on_host(input);
    return is_read && !values_[node.inputs[input]].has_data();
}

void Planner::add_node(std::size_t position) {
    queue_.check_cancelled();
    const NodeId id = needed_[position_ = position];
    const Node& node = graph_.nodes[id];
    const bool on_host = executable_.runs_on_host(id);
    start_work(node_work_[position], node);
    // Once repeats are known, the steps and their origins stay as they are.
    const bool lists_origins = !on_host && !originals_;
    if (lists_origins) origins_.push_back(&node);
    // Assigning to those of the last run allocates nothing.
    Values& inputs = work_->inputs;
    inputs.resize(node.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const ValueId input = node.inputs[i];
        if (is_new_ && needs_read_back(id, i)) read_back(input);
        copy_value(input, inputs[i]);
        if (!lists_origins) continue;
        if (graph_.producer(input).is_constant) origins_.push_back(&graph_.producer(input));
        origins_.insert(origins_.end(), unlisted_[input].begin(), unlisted_[input].end());
    }
    HostLowering host;
    Values results = on_host                         ? lower_node(node, inputs, host)
                     : executable_.keeps_in_half(id) ? lower_in_halves(node, inputs, *this)
                                                     : lower_node(node, inputs, *this);
    // Empty tensors take no steps, so the list would double at each residual sum.
    if (steps_.empty() && origins_.size() > limits::listed_origins) origins_.resize(limits::listed_origins);
    for (std::size_t i = 0; i < results.size(); ++i) {
        set_value(node.outputs[i], std::move(results[i]));
        if (!originals_) unlisted_[node.outputs[i]] = steps_.empty() ? origins_ : std::vector<const Node*>();
    }
    if (!originals_) inputs = Values();
    finish_work();
}

void Planner::start_work(Work& work, const Node& node) {
    work_ = &work;
    node_ = &node;
    allocations_ = uploads_ = 0;
    steps_.clear();
    origins_.clear();
    for (const std::size_t upload : work.uploads) schedule_.uploads[upload] = nullptr;
}

/// Steps on the same tensors stay where they are, so that the schedule and its recording still hold.
void Planner::finish_work() {
    auto draft = drafts_.end() - std::ssize(steps_);
    if (!std::ranges::equal(work_->steps, steps_, use_same_tensors)) {
        work_->steps = std::move(steps_);
        is_rearranged_ = true;
    }
    for (Step& step : work_->steps) draft++->step = &step;
}

TensorRef Planner::allocate(ElementType type, const Shape& shape) {
    if (allocations_ == work_->storages.size()) {
        work_->storages.push_back(storage_at({Place::Kind::planned, tensor_bytes_.size()}));
        tensor_bytes_.push_back(0);
        last_use_of_tensor_.push_back(position_);
        is_rearranged_ = true;
    }
    TensorRef tensor = {work_->storages[allocations_++], TensorView::dense(type, shape)};
    const std::size_t bytes = bytes_for(type, element_count(shape));
    if (const Place& place = place_on_device(*tensor.storage); place.kind == Place::Kind::planned) {
        needs_slots_ |= with_headroom(std::exchange(tensor_bytes_[place.index], bytes)) != with_headroom(bytes);
    } else {
        // It lies in an output's target. That output may be a slice of it, whose shape does not change.
        is_rearranged_ |= bytes != tensor.storage->bytes && !is_own_present(place);
    }
    return tensor;
}

void Planner::assign(std::size_t variable, const TensorRef& tensor) {
    std::optional<TensorView>& next = schedule_.changes.variables[variable];
    next.reset();
    if (tensor.storage == variable_storages_[variable] && tensor.view == states_.view(variable)) return;
    next = TensorView::dense(storage_type(tensor.view.type), tensor.view.sizes);
    copy(tensor, {storage_at({Place::Kind::assigned, variable}), *next});
}

CacheSpace Planner::extend(const CacheAddition& addition) {
    const KvCache& pair = graph_.caches[work_->cache.emplace(addition.cache)];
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

TensorRef Planner::draw(std::optional<std::uint64_t> key, std::uint64_t blocks) {
    return (schedule_.draws[node_] = {TensorRef::on_host(ElementType::i64, {2}), key, blocks}).start;
}

Place Planner::place_of(const TensorRef& tensor) {
    if (!tensor.is_on_host()) {
        if (tensor.storage->owner) body_results_.push_back(tensor.storage->owner);
        return place_on_device(*tensor.storage);
    }
    if (Buffer* constant = executable_.constant(*tensor.storage)) return {Place::Kind::buffer, 0, constant};
    if (uploads_ == work_->uploads.size()) {
        work_->uploads.push_back(schedule_.uploads.size());
        schedule_.uploads.emplace_back();
    }
    const std::size_t upload = work_->uploads[uploads_++];
    schedule_.uploads[upload] = tensor.storage;
    return {Place::Kind::uploaded, upload};
}

void Planner::submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                     const std::shared_ptr<const Weights>& weights) {
    if (node_->operation && node_->operation->rounds_output() && op.kind() != OpKind::copy) op.promise = node_->promise;
    const auto add_step = [&](KernelDesc part, Buffer* packed) {
        // A Concat has a step for each input, and only the first lists all that lies behind them.
        const auto listed = steps_.empty() ? origins_.size() : std::min(origins_.size(), limits::listed_origins);
        const std::span origins = std::span(origins_).first(listed);
        Step& step = steps_.emplace_back(Step{
            .node = node_, .origins = {origins.begin(), origins.end()}, .output = place_of(output), .weights = packed});
        step.inputs.reserve(part.inputs.size());
        for (const TensorRef& input : inputs) step.inputs.push_back(place_of(input));
        step.inputs.resize(part.inputs.size(), step.output);
        drafts_.push_back({std::move(part)});
    };
    if (!weights) return add_step(std::move(op), nullptr);
    // A host has packed these into a buffer of its own.
    if (!weights->layout.parts.empty()) return add_step(std::move(op), place_on_device(*weights->storage).buffer);
    const std::vector<WeightPiece>& pieces = executable_.packed(*weights);
    if (pieces.size() == 1) return add_step(std::move(op), pieces[0].buffer.get());
    for (const WeightPiece& piece : pieces) add_step(op_for_piece(op, piece), piece.buffer.get());
}

std::shared_ptr<const PreparedOp> Planner::prepare(Draft& draft, Preparing how) {
    queue_.check_cancelled();
    const Node& node = *draft.step->node;
    const auto recent =
        std::ranges::find_if(recent_ops_, [&](const auto& known) { return is_for(known, draft.op, node); });
    if (recent != recent_ops_.end()) return *recent;
    Backend& backend = *executable_.backend;
    auto prepared = executable_.shared_ops != nullptr
                        ? executable_.shared_ops->prepare(std::move(draft.op), node, backend, executable_.settings, how)
                        : prepare_op(std::move(draft.op), node, backend, executable_.settings, how);
    if (prepared && prepared->task->is_shareable()) recent_ops_.push_front(prepared);
    if (recent_ops_.size() > recent_ops_kept) recent_ops_.pop_back();
    return prepared;
}

/// It waits for no program until the builds of all have started.
void Planner::prepare_drafts() {
    std::unordered_map<const Node*, std::size_t> steps_seen;
    for (Draft& draft : drafts_) {
        Step& step = *draft.step;
        const Node& node = *step.node;
        const auto find = [&] {
            for (std::size_t i = 0; i < step.inputs.size(); ++i) add_offset(draft.op.inputs[i], step.inputs[i]);
            add_offset(draft.op.output, step.output);
            const auto last = is_new_ ? last_ops_.find(&node) : last_ops_.end();
            const std::size_t number = last != last_ops_.end() ? own_ops_[&node].size() + steps_seen[&node]++ : 0;
            if (is_for(step.prepared, draft.op, node)) return step.prepared;
            if (last != last_ops_.end() && number < last->second.size() && is_for(last->second[number], draft.op, node))
                return last->second[number];
            // A host that shares ops has a graph for each length.
            const bool lengths_vary = executable_.shared_ops != nullptr || has_open_rows(graph_, node, draft.op.kind());
            return prepare(draft, lengths_vary ? Preparing::tries_all_lengths : Preparing::tries);
        };
        step.prepared = in_context([&] { return describe(node); }, find);
    }
    for (Draft& draft : drafts_) {
        Step& step = *draft.step;
        if (!step.prepared)
            step.prepared =
                in_context([&] { return describe(*step.node); }, [&] { return prepare(draft, Preparing::waits); });
        if (is_new_ && is_stale_)
            own_ops_[step.node].push_back(step.prepared->task->is_shareable() ? step.prepared : nullptr);
    }
    drafts_.clear();
    executable_.backend->finish_other_lengths(queue_);
}

}  // namespace keel
