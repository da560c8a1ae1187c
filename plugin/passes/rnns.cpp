// Takes out of a recurrent layer all that does not depend on its state. Its input weights are then packed like any
// matmul's, under the layer's contract, and constant recurrent weights are laid out once.
#include "ops/matmul/matmul.hpp"
#include "ops/rnn/rnn.hpp"
#include "ops/view/reshapes.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// Only the layer's own shape rule checks its weights, so it must have seen all their sizes.
bool can_split(const Graph& graph, const Node& node) {
    const Rnn* layer = node.as<Rnn>();
    if (layer == nullptr || node.is_constant || layer->is_split()) return false;
    const auto input = [&](Rnn::Role role) -> const Value& { return graph.values[node.inputs[layer->place_of(role)]]; };
    const auto is_fixed = [](const Value& value) { return value.known_shape && is_static(value.shape()); };
    const Value& data = input(Rnn::Role::data);
    return data.type != ElementType::f64 && data.known_shape && is_fixed(input(Rnn::Role::weights)) &&
           is_fixed(input(Rnn::Role::recurrent));
}

void split(Graph& graph, NodeId id) {
    Node node = graph.nodes[id];
    Rnn& layer = edit<Rnn>(node);
    const Node part{.name = node.name,
                    .type = node.type,
                    .stated = node.stated,
                    .origins = node.origins,
                    .uses_fallback = node.uses_fallback};
    const auto add = [&](OperationPtr operation, std::vector<ValueId> inputs) {
        Node added = part;
        added.operation = std::move(operation);
        added.inputs = std::move(inputs);
        return graph.nodes[graph.add_inferred(std::move(added), 1)].outputs[0];
    };
    const auto place = static_cast<std::ptrdiff_t>(layer.place_of(Rnn::Role::weights));
    const Shape sizes = {layer.params.directions() * layer.params.gates() * layer.units,
                         graph.values[node.inputs[place]].shape().back()};
    const ValueId pattern = graph.add_constant({.name = node.name, .type = node.type},
                                               TensorRef::from_integers(ElementType::i64, {2}, sizes));
    const ValueId matrix = add(std::make_shared<Reshape>(false), {node.inputs[place], pattern});

    const auto product = std::make_shared<MatMul>();
    product->transpose_right = true;
    ValueId& data = node.inputs[layer.place_of(Rnn::Role::data)];
    data = add(product, {data, matrix});
    ValueId& recurrent = node.inputs[layer.place_of(Rnn::Role::recurrent)];
    recurrent = add(std::make_shared<RnnTiles>(layer), {recurrent});
    node.inputs.erase(node.inputs.begin() + place);
    layer.roles.erase(layer.roles.begin() + place);
    graph.nodes[id] = std::move(node);
}

}  // namespace

void split_rnns(Graph& graph) {
    const std::size_t count = graph.nodes.size();
    for (NodeId id = 0; id < count; ++id) {
        if (can_split(graph, graph.nodes[id])) split(graph, id);
    }
    if (graph.nodes.size() != count) graph.sort_nodes();
}

}  // namespace keel
