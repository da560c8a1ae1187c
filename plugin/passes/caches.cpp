// ReadValue -> [Gather by beam] -> Concat -> Assign, for a K and a V that only attention reads.
#include <utility>

#include "ops/attention/attention.hpp"
#include "ops/concat/concat.hpp"
#include "ops/gather/gather.hpp"
#include "ops/pad/pad.hpp"
#include "ops/rope/rope.hpp"
#include "ops/state/state.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

constexpr std::size_t cache_rank = 4;

struct GrowingVariable {
    std::size_t variable = 0;
    NodeId read = 0;
    std::optional<NodeId> gather;
    NodeId concat = 0;
    NodeId assign = 0;
    std::optional<ValueId> beams;
    std::vector<NodeId> attentions;
};

class CacheFinder {
public:
    CacheFinder(Graph& graph, ElementType type) : graph_(graph), readers_(element_readers(graph)), type_(type) {}

    void find_for(NodeId id) {
        const ValueId key_input = graph_.nodes[id].inputs[1];
        const ValueId value_input = graph_.nodes[id].inputs[2];
        const auto keys = match(key_input);
        const auto values = match(value_input);
        if (!keys || !values || key_input == value_input || keys->beams != values->beams ||
            keys->attentions != values->attentions)
            return;
        const auto reads_both = [&](NodeId reader) {
            const Node& node = graph_.nodes[reader];
            return !node.as<Attention>()->keys_are_transposed && known_rank(graph_, node.outputs[0]) == cache_rank &&
                   node.inputs[1] == key_input && node.inputs[2] == value_input &&
                   std::ranges::count(node.inputs, key_input) + std::ranges::count(node.inputs, value_input) == 2;
        };
        const bool have_equal_heads = known_size(graph_, key_input, 2) == known_size(graph_, value_input, 2);
        if (have_equal_heads && std::ranges::all_of(keys->attentions, reads_both) &&
            !depends(keys->concat, values->concat) && !depends(values->concat, keys->concat))
            replace(*keys, *values);
    }

private:
    std::optional<GrowingVariable> match(ValueId present) const {
        GrowingVariable found{.concat = graph_.producers[present]};
        const Node& concat = graph_.nodes[found.concat];
        if (concat.as<Concat>() == nullptr || concat.inputs.size() != 2 || concat.inputs[0] == concat.inputs[1] ||
            known_rank(graph_, present) != cache_rank || !concat.as<Concat>()->joins_on(1, cache_rank))
            return std::nullopt;
        ValueId past = concat.inputs[0];
        if (readers_[past].size() != 1) return std::nullopt;
        if (const Node& gather = graph_.producer(past); gather.as<Gather>() != nullptr) {
            const Value& axis = graph_.values[gather.inputs[2]];
            if (known_rank(graph_, gather.inputs[1]) != 1 || !axis.has_data() ||
                normalise_axis(axis.integer(), cache_rank) != 0)
                return std::nullopt;
            found.gather = graph_.producers[past];
            found.beams = gather.inputs[1];
            past = gather.inputs[0];
        }
        found.read = graph_.producers[past];
        const auto* read = graph_.nodes[found.read].as<ReadValue>();
        if (read == nullptr || readers_[past].size() != 1 || known_rank(graph_, past) != cache_rank)
            return std::nullopt;
        found.variable = read->variable;

        for (const NodeId id : readers_[present]) {
            if (id == Graph::model_output) return std::nullopt;
            const Node& reader = graph_.nodes[id];
            if (reader.as<Attention>() != nullptr) {
                found.attentions.push_back(id);
                continue;
            }
            if (reader.as<Assign>() == nullptr || reader.as<Assign>()->variable != found.variable ||
                !all_readers_[reader.outputs[0]].empty())
                return std::nullopt;
            found.assign = id;
        }
        return found.assign != 0 ? std::optional(found) : std::nullopt;
    }

    bool depends(NodeId later, NodeId earlier) const {
        return std::ranges::count(
                   graph_.ancestors(graph_.nodes[later].outputs[0], [&](NodeId id) { return id <= earlier; }),
                   earlier) != 0;
    }

    /// Optimum's name for the input with one column for each key, where it reaches this attention's mask.
    std::optional<std::size_t> find_mask_input(const Node& attention) const {
        const auto stops = [&](NodeId id) {
            return graph_.nodes[id].as<ShapeOf>() != nullptr || graph_.nodes[id].as<Concat>() != nullptr ||
                   graph_.nodes[id].as<Pad>() != nullptr ||
                   (graph_.nodes[id].operation && graph_.nodes[id].operation->sums_products());
        };
        for (std::size_t index = 0; index < graph_.inputs.size(); ++index) {
            const GraphPort& input = graph_.inputs[index];
            if (!input.port.name.ends_with("attention_mask") || known_rank(graph_, input.value) != 2 ||
                known_size(graph_, input.value, 0) != dynamic_dim)
                continue;
            for (std::size_t i = 0; i < attention.inputs.size(); ++i) {
                if (attention.as<Attention>()->roles[i] == Attention::Role::mask &&
                    std::ranges::count(graph_.ancestors(attention.inputs[i], stops), graph_.producers[input.value]) !=
                        0)
                    return index;
            }
        }
        return std::nullopt;
    }

    /// The node that joined K takes over the rest.
    void replace(const GrowingVariable& keys, const GrowingVariable& values) {
        Node& node = graph_.nodes[keys.concat];
        const Node joined_values = std::exchange(graph_.nodes[values.concat], Node{.removed = true});
        node.absorb_origins(joined_values);
        node.stated = combine(node.stated, joined_values.stated);
        const ElementType type = node.stated.store == Precision::f32 ? ElementType::f32 : type_;
        node.inputs = {graph_.nodes[keys.read].outputs[0], graph_.nodes[values.read].outputs[0], node.inputs[1],
                       joined_values.inputs[1]};
        if (keys.beams) node.inputs.push_back(*keys.beams);
        for (const GrowingVariable* each : {&keys, &values}) {
            node.absorb_origins(std::exchange(graph_.nodes[each->assign], Node{.removed = true}));
            if (!each->gather) continue;
            Node& gather = graph_.nodes[*each->gather];
            node.absorb_origins(gather);
            gather.operation = std::make_shared<ShapeOnly>(gather.operation);
        }
        node.operation = std::make_shared<CacheAppend>(graph_.caches.size(), type, keys.beams.has_value());
        graph_.caches.push_back(
            {keys.variable, values.variable, type, find_mask_input(graph_.nodes[keys.attentions[0]])});

        const ValueId key_rows = graph_.values.size();
        graph_.values.push_back({ElementType::i32, Shape{dynamic_dim, dynamic_dim}});
        graph_.producers.push_back(keys.concat);
        graph_.producers[joined_values.outputs[0]] = keys.concat;
        node.outputs.insert(node.outputs.end(), {joined_values.outputs[0], key_rows});
        for (const NodeId id : keys.attentions) {
            edit<Attention>(graph_.nodes[id]).roles.push_back(Attention::Role::key_rows);
            graph_.nodes[id].inputs.push_back(key_rows);
        }
    }

    Graph& graph_;
    Readers readers_;
    Readers all_readers_ = graph_.readers();
    ElementType type_;
};

}  // namespace

void find_caches(Graph& graph, ElementType type) {
    CacheFinder finder(graph, type);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        if (graph.nodes[id].as<Attention>() != nullptr) finder.find_for(id);
    }
    graph.sort_nodes();
    graph.remove_unused_nodes();
}

}  // namespace keel
