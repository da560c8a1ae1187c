// PyTorch exports atan2(y, x) as atan(y / x), turned by pi where x is negative. At the origin that is NaN, and atan2 is
// 0. A spectrum of silence is at the origin or a rounding error away from it, so a speech model's whole output would be
// NaN or not by the last bit of a Fourier transform.
#include <numbers>

#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

using enum ScalarOp;

bool is_with_scalar(Graph& graph, ValueId value, ScalarOp op, ValueId tensor, float scalar) {
    const auto found = match_with_scalar(graph, graph.producer(value), op);
    return found && found->tensor == tensor && found->scalar == scalar;
}

/// The quotient y / x, where the node ends an atan2.
const Node* match_atan2(Graph& graph, const Node& node) {
    if (!applies(node, select)) return nullptr;
    const ValueId angle = node.inputs[2];
    const Node& turned = graph.producer(node.inputs[1]);
    if (!applies(turned, select) || !applies(graph.producer(angle), atan)) return nullptr;
    const Node& quotient = graph.producer(graph.producer(angle).inputs[0]);
    constexpr float pi = std::numbers::pi_v<float>;
    const bool matches = applies(quotient, divide) &&
                         is_with_scalar(graph, node.inputs[0], less, quotient.inputs[1], 0) &&
                         is_with_scalar(graph, turned.inputs[1], add, angle, pi) &&
                         is_with_scalar(graph, turned.inputs[2], subtract, angle, pi);
    return matches ? &quotient : nullptr;
}

}  // namespace

void define_angles(Graph& graph) {
    for (Node& node : graph.nodes) {
        const Node* quotient = match_atan2(graph, node);
        if (quotient == nullptr) continue;
        Expression& expression = edit<Elementwise>(node).expression;
        const Term angle = expression.terms.back();
        const int usual = static_cast<int>(expression.terms.size()) - 1;
        const int zero = expression.literal(0);
        std::vector<int> are_zero;
        for (const ValueId part : quotient->inputs) {
            const int operand = expression.operand(static_cast<int>(node.inputs.size()), angle.type);
            are_zero.push_back(expression.apply(equal, {operand, zero}, ElementType::boolean));
            node.inputs.push_back(part);
        }
        expression.apply(select, {expression.apply(logical_and, are_zero, ElementType::boolean), zero, usual},
                         angle.type);
    }
}

}  // namespace keel
