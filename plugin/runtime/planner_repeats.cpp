// The layers of a decoder see the same lengths, so a token needs the shapes and kernels of only the first.
//
// A node repeats an earlier one where the two have the same operation and contract, and each pair of their inputs
// either repeats or has one form that never changes. By induction their outputs and kernels are then the same in every
// update, as long as the KV caches stay in step and nothing else starts to change. Each update checks both.
#include <algorithm>
#include <numeric>

#include "runtime/planner.hpp"

namespace keel {
namespace {

// The nodes of one layer that see a length are fewer. It keeps the search linear.
constexpr std::size_t most_candidates = 64;

bool have_same_kernels(const Step& first, const Step& second) {
    const auto lie_alike = [](const Place& one, const Place& other) {
        return one.offset == other.offset && (one.kind == Place::Kind::bound) == (other.kind == Place::Kind::bound) &&
               (one.kind == Place::Kind::uploaded) == (other.kind == Place::Kind::uploaded);
    };
    return first.prepared->task->is_shareable() && first.prepared->op == second.prepared->op &&
           lie_alike(first.output, second.output) && std::ranges::equal(first.inputs, second.inputs, lie_alike);
}

}  // namespace

void Planner::find_repeats() {
    original_.resize(values_.size());
    std::iota(original_.begin(), original_.end(), 0);
    const auto value_of_variable = [&](std::size_t variable) { return graph_.variables[variable].value; };
    for (std::size_t index = 1; index < graph_.caches.size(); ++index) {
        const KvCache& first_cache = graph_.caches[0];
        const KvCache& cache = graph_.caches[index];
        const auto repeats = [&](std::size_t variable, std::size_t first) {
            return varies_[value_of_variable(first)] && varies_[value_of_variable(variable)] &&
                   have_same_form(values_[value_of_variable(variable)], values_[value_of_variable(first)]);
        };
        if (cache.mask != first_cache.mask || states_.cache(index).contents() != states_.cache(0).contents() ||
            !repeats(cache.keys, first_cache.keys) || !repeats(cache.values, first_cache.values))
            continue;
        original_[value_of_variable(cache.keys)] = value_of_variable(first_cache.keys);
        original_[value_of_variable(cache.values)] = value_of_variable(first_cache.values);
    }

    const auto are_alike = [&](ValueId one, ValueId other) {
        return varies_[one] || varies_[other] ? original_[one] == original_[other]
                                              : have_same_form(values_[one], values_[other]);
    };
    const auto vary_alike = [&](ValueId one, ValueId other) { return varies_[one] == varies_[other]; };
    std::vector<std::size_t>& originals = originals_.emplace();
    for (std::size_t position = 0; position < needed_.size(); ++position) {
        const NodeId id = needed_[position];
        const Node& node = graph_.nodes[id];
        if (!node.operation->writes_state() &&
            std::ranges::none_of(node.inputs, [&](ValueId input) { return varies_[input]; }))
            continue;
        const std::optional<std::size_t> cache = node_work_[position].cache;
        const bool has_own_state = node.operation->is_random() || (cache && !repeats_first(graph_.caches[*cache]));
        const auto is_repeated = [&](std::size_t earlier) {
            const NodeId other_id = needed_[earlier];
            const Node& other = graph_.nodes[other_id];
            return !has_own_state && node.operation->lowers_like(*other.operation) && node.promise == other.promise &&
                   node.uses_fallback == other.uses_fallback &&
                   executable_.runs_on_host(id) == executable_.runs_on_host(other_id) &&
                   executable_.keeps_in_half(id) == executable_.keeps_in_half(other_id) &&
                   std::ranges::equal(node.inputs, other.inputs, are_alike) &&
                   std::ranges::equal(node.outputs, other.outputs, vary_alike) &&
                   std::ranges::equal(node_work_[earlier].steps, node_work_[position].steps, have_same_kernels);
        };
        const std::span candidates = std::span(originals).last(std::min(originals.size(), most_candidates));
        const auto first = std::ranges::find_if(candidates, is_repeated);
        if (first == candidates.end()) {
            originals.push_back(position);
            continue;
        }
        node_work_[*first].repeats.push_back(&node_work_[position]);
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            if (varies_[node.outputs[i]]) original_[node.outputs[i]] = graph_.nodes[needed_[*first]].outputs[i];
        }
    }
}

bool Planner::repeats_first(const KvCache& cache) const {
    const ValueId keys = graph_.variables[cache.keys].value;
    return original_[keys] != keys;
}

bool Planner::caches_still_repeat() const {
    for (std::size_t index = 1; index < graph_.caches.size(); ++index) {
        if (repeats_first(graph_.caches[index]) && states_.cache(index).contents() != states_.cache(0).contents())
            return false;
    }
    return true;
}

void Planner::update_repeats(const Work& first) {
    for (Work* repeat : first.repeats) {
        for (std::size_t i = 0; i < first.steps.size(); ++i) repeat->steps[i].prepared = first.steps[i].prepared;
        for (std::size_t i = 0; i < std::min(first.uploads.size(), repeat->uploads.size()); ++i)
            schedule_.uploads[repeat->uploads[i]] = schedule_.uploads[first.uploads[i]];
        if (first.cache) schedule_.changes.caches[*repeat->cache] = schedule_.changes.caches[*first.cache];
        for (std::size_t i = 0; needs_slots_ && i < std::min(first.storages.size(), repeat->storages.size()); ++i) {
            const Place& own = place_on_device(*repeat->storages[i]);
            if (own.kind == Place::Kind::planned)
                tensor_bytes_[own.index] = tensor_bytes_[place_on_device(*first.storages[i]).index];
        }
    }
}

/// The value of a repeat has its original's form, in its own memory.
void Planner::copy_value(ValueId id, Value& value) const {
    value = values_[originals_ ? original_[id] : id];
    if (!value.has_data()) value.tensor.storage = values_[id].tensor.storage;
}

}  // namespace keel
