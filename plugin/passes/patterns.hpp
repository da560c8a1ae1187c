// Small tests on the producers of values, from which passes build their patterns.
#pragma once

#include <algorithm>
#include <cmath>

#include "graph/graph.hpp"
#include "ops/copy/copies.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/shape/shapes.hpp"

namespace keel {

inline bool applies(const Node& node, ScalarOp op) {
    const auto* elementwise = node.as<Elementwise>();
    return elementwise != nullptr && elementwise->is(op);
}

/// 0 where the rank is not known.
inline std::size_t known_rank(const Graph& graph, ValueId value) {
    return graph.values[value].known_shape ? graph.values[value].rank() : 0;
}

/// The operands of a binary node: a tensor, and a scalar constant.
struct WithScalar {
    ValueId tensor;
    float scalar;
};

/// The scalar is the second operand, or either one of a sum or a product.
inline std::optional<WithScalar> match_with_scalar(Graph& graph, const Node& node, ScalarOp op) {
    if (!applies(node, op)) return std::nullopt;
    const std::size_t sides = op == ScalarOp::add || op == ScalarOp::multiply ? 2 : 1;
    for (std::size_t side = 0; side < sides; ++side) {
        const ValueId tensor = node.inputs[side];
        if (const auto scalar = graph.scalar(node.inputs[1 - side], known_rank(graph, tensor)))
            return WithScalar{tensor, *scalar};
    }
    return std::nullopt;
}

/// A product with a scalar, or a quotient by one.
inline std::optional<WithScalar> match_scale(Graph& graph, const Node& node) {
    if (const auto product = match_with_scalar(graph, node, ScalarOp::multiply)) return product;
    const auto quotient = match_with_scalar(graph, node, ScalarOp::divide);
    if (!quotient || !std::isnormal(1 / quotient->scalar)) return std::nullopt;
    return WithScalar{quotient->tensor, 1 / quotient->scalar};
}

/// The innermost axis is 0. Dynamic where the size or the rank is not known.
inline std::int64_t known_size(const Graph& graph, ValueId value, std::size_t inner_axis) {
    const std::size_t rank = known_rank(graph, value);
    return inner_axis < rank ? graph.values[value].shape()[rank - 1 - inner_axis] : dynamic_dim;
}

/// Whether a value has one element for each of `columns` on the last axis, and no more.
inline bool is_row(const Graph& graph, ValueId value, std::int64_t columns) {
    return known_size(graph, value, 0) == columns && is_static(graph.values[value].shape()) &&
           element_count(graph.values[value].shape()) == columns;
}

inline bool is_constant_row(const Graph& graph, ValueId value, std::int64_t columns) {
    return graph.producer(value).is_constant && is_row(graph, value, columns);
}

using Readers = std::vector<std::vector<NodeId>>;

/// Leaves out the nodes that read only a value's shape.
inline Readers element_readers(const Graph& graph) {
    Readers readers = graph.readers();
    for (std::vector<NodeId>& each : readers)
        std::erase_if(each,
                      [&](NodeId id) { return id != Graph::model_output && graph.nodes[id].as<ShapeOf>() != nullptr; });
    return readers;
}

/// A Store waits for each node that reads what it overwrites, so no later node may do that node's work again.
/// A pass that takes in only what nothing else reads needs no such check.
inline bool precede_a_store(const Graph& graph, const Readers& readers, const std::vector<const Node*>& nodes) {
    const auto is_store = [&](NodeId id) {
        return id != Graph::model_output && graph.nodes[id].as<Store>() != nullptr;
    };
    return std::ranges::any_of(
        nodes, [&](const Node* node) { return std::ranges::any_of(readers[node->outputs[0]], is_store); });
}

/// Gives a node a copy of its operation to change, since models share theirs.
template <typename Kind>
Kind& edit(Node& node) {
    const auto copy = std::make_shared<Kind>(*node.as<Kind>());
    node.operation = copy;
    return *copy;
}

/// Makes `node` stand for `part` too, and for the constants that `part` reads.
inline void absorb(Graph& graph, Node& node, const Node& part) {
    node.absorb_origins(part);
    node.stated = combine(node.stated, part.stated);
    node.uses_fallback = node.uses_fallback || part.uses_fallback;
    for (const ValueId input : part.inputs) {
        if (graph.producer(input).is_constant) node.absorb_origins(graph.producer(input));
    }
}

}  // namespace keel
