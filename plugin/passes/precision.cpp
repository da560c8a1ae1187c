#include <algorithm>

#include "ops/attention/attention.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/experts/experts.hpp"
#include "ops/state/state.hpp"
#include "passes/passes.hpp"

namespace keel {
namespace {

Contract f32_fields(const Contract& contract) {
    const auto kept = []<typename Field>(Field field) { return field == Field::f32 ? field : Field::undefined; };
    return {kept(contract.acc), kept(contract.src), kept(contract.store), kept(contract.scale_order)};
}

std::optional<ElementType> weight_type(const Graph& graph, const Node& node) {
    if (!node.operation->sums_products()) return std::nullopt;
    if (const Weights* weights = node.operation->packed_weights()) return weights->layout.codes;
    if (const auto* cache = graph.producer(node.inputs[1]).as<CacheAppend>()) return cache->stored_type;
    const ElementType right = graph.values[node.inputs[node.as<ExpertMatMul>() != nullptr ? 2 : 1]].type;
    if (node.as<Attention>() != nullptr || node.as<ExpertMatMul>() != nullptr) return right;
    return graph.producer(node.inputs[1]).is_constant && is_float(right) ? right : ElementType::f32;
}

/// Widens the store of each node that an explicit `src` reads from, and on through the nodes that only move data.
void widen_producers(Graph& graph) {
    std::vector<Precision> wanted(graph.nodes.size(), Precision::q4);
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        Node& node = graph.nodes[id];
        if (!node.operation) continue;
        node.promise.contract.store = widen_store(node.promise.contract.store, wanted[id]);
        Precision src = node.operation->only_moves_data() ? wanted[id] : Precision::q4;
        if (node.promise.src_is_explicit) src = node.promise.contract.src;
        for (const ValueId input : node.inputs)
            wanted[graph.producers[input]] = std::min(wanted[graph.producers[input]], src);
    }
}

bool needs_rounding_step(const Graph& graph, const Node& node) {
    const Precision store = node.promise.contract.store;
    if (!node.operation || node.operation->rounds_output() || store == Precision::f32) return false;
    // What reads a variable rounds by its own contract, and a cache is read only where it lies.
    if (!is_float(graph.values[node.outputs[0]].type) || node.as<ReadValue>() != nullptr) return false;
    if (!node.operation->only_moves_data()) return true;
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
        return is_float(graph.values[input].type) && graph.producer(input).promise.contract.store != store;
    });
}

/// The rounding step takes over the node's output, and the node writes a new value.
void add_rounding_steps(Graph& graph) {
    std::vector<Node> nodes;
    for (const Node& node : graph.nodes) {
        const std::size_t place = nodes.size();
        nodes.push_back(node);
        if (!needs_rounding_step(graph, node)) continue;
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            Expression rounding = Expression::identity(graph.values[node.outputs[i]].type);
            rounding.add({.op = ScalarOp::same,
                          .type = rounding.terms[0].type,
                          .arguments = {0},
                          .store = node.promise.contract.store});
            Node step = node;
            step.operation = std::make_shared<Elementwise>(rounding);
            step.inputs = {nodes[place].outputs[i] = graph.values.size()};
            step.outputs = {node.outputs[i]};
            graph.values.push_back(Value(graph.values[node.outputs[i]]));
            nodes.push_back(step);
        }
    }
    graph.nodes = std::move(nodes);
    graph.producers.resize(graph.values.size());
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        for (const ValueId output : graph.nodes[id].outputs) graph.producers[output] = id;
    }
}

}  // namespace

void spread_constant_contracts(Graph& graph) {
    for (Node& node : graph.nodes) {
        for (const ValueId input : node.inputs) {
            if (graph.producer(input).is_constant)
                node.stated = combine(node.stated, f32_fields(graph.producer(input).stated));
        }
    }
}

void assign_precision(Graph& graph, const PrecisionSettings& settings) {
    for (Node& node : graph.nodes) {
        if (node.operation) node.promise = resolve(node.stated, settings, weight_type(graph, node));
    }
    widen_producers(graph);

    // An element-wise node's contract travels with its term, so that fusion keeps it.
    for (Node& node : graph.nodes) {
        if (node.as<Elementwise>() == nullptr) continue;
        const auto operation = node.as<Elementwise>()->clone();
        operation->expression.terms.back().store = node.promise.contract.store;
        node.operation = operation;
    }
    if (settings.narrowest) add_rounding_steps(graph);
}

}  // namespace keel
