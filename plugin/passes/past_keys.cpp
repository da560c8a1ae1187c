// Whether attention's K and V are ReadValue -> [Gather by beam] -> Concat -> Assign, behind any views.
#include <utility>

#include "ops/attention/attention.hpp"
#include "ops/concat/concat.hpp"
#include "ops/gather/gather.hpp"
#include "ops/state/state.hpp"
#include "ops/view/views.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

// Far more views than any exporter puts there.
constexpr int longest_walk_to_past = 16;

bool appends_to_variable(const Graph& graph, const Readers& readers, const Node& concat) {
    const Node* past = &graph.producer(concat.inputs[0]);
    if (past->as<Gather>() != nullptr) past = &graph.producer(past->inputs[0]);
    const auto* read = past->as<ReadValue>();
    return read != nullptr && std::ranges::any_of(readers[concat.outputs[0]], [&](NodeId id) {
               const auto* assign = id == Graph::model_output ? nullptr : graph.nodes[id].as<Assign>();
               return assign != nullptr && assign->variable == read->variable;
           });
}

/// Follows the axis of the keys, which is the second from the end, back through transposes and repeats of the heads.
bool holds_past(const Graph& graph, const Readers& readers, ValueId value) {
    std::int64_t inner_axis = 1;
    for (int step = 0; step < longest_walk_to_past; ++step, value = graph.producer(value).inputs[0]) {
        const Node& node = graph.producer(value);
        const std::size_t rank = known_rank(graph, value);
        if (const auto* concat = node.as<Concat>())
            return concat->joins_on(inner_axis, rank) && appends_to_variable(graph, readers, node);
        if (node.as<Transpose>() != nullptr && std::cmp_less(inner_axis, rank)) {
            const Shape order = Transpose::order(gather_inputs(node, graph.values));
            inner_axis = std::ssize(order) - 1 - order[order.size() - 1 - inner_axis];
        } else if (node.as<Reshaping>() == nullptr && node.as<Broadcast>() == nullptr) {
            break;
        }
    }
    return false;
}

}  // namespace

void find_past_keys(Graph& graph) {
    const Readers readers = graph.readers();
    for (Node& node : graph.nodes) {
        const auto* attention = node.as<Attention>();
        if (attention != nullptr && attention->params.is_causal && holds_past(graph, readers, node.inputs[1]) &&
            holds_past(graph, readers, node.inputs[2]))
            edit<Attention>(node).follows_past = true;
    }
}

}  // namespace keel
