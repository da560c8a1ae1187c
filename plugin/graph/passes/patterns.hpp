// Small tests on the producers of values, from which passes build their patterns.
#pragma once

#include "graph/graph.hpp"
#include "graph/ops/elementwise.hpp"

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
