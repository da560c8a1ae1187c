// PyTorch exports atan2(y, x) as atan(y / x), turned by pi where x is negative. Where y is 0 that is not atan2: it is
// NaN at the origin, and -pi to its left. Keel's Fourier transforms give exact zeros where others give rounding errors,
// so the phases of a spectrum would be NaN in silence, and off by a turn in the first bin. This makes those atan2's
// own.
#include <numbers>

#include "ops/fourier/fourier.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

using enum ScalarOp;
constexpr float pi = std::numbers::pi_v<float>;

bool is_with_scalar(Graph& graph, ValueId value, ScalarOp op, ValueId tensor, float scalar) {
    const auto found = match_with_scalar(graph, graph.producer(value), op);
    return found && found->tensor == tensor && found->scalar == scalar;
}

bool is_part_of_a_spectrum(const Graph& graph, ValueId value) {
    constexpr int longest_walk = 16;
    const Node* node = &graph.producer(value);
    for (int step = 0; step < longest_walk && node->operation && node->operation->only_moves_data(); ++step)
        node = &graph.producer(node->inputs[0]);
    return node->as<Stft>() != nullptr || node->as<Dft>() != nullptr;
}

/// The quotient y / x, where the node ends an atan2.
const Node* match_atan2(Graph& graph, const Node& node) {
    if (!applies(node, select)) return nullptr;
    const ValueId angle = node.inputs[2];
    const Node& turned = graph.producer(node.inputs[1]);
    if (!applies(turned, select) || !applies(graph.producer(angle), atan)) return nullptr;
    const Node& quotient = graph.producer(graph.producer(angle).inputs[0]);
    const bool matches = applies(quotient, divide) &&
                         is_with_scalar(graph, node.inputs[0], less, quotient.inputs[1], 0) &&
                         is_with_scalar(graph, turned.inputs[0], greater, quotient.inputs[0], 0) &&
                         is_with_scalar(graph, turned.inputs[1], add, angle, pi) &&
                         is_with_scalar(graph, turned.inputs[2], subtract, angle, pi);
    return matches ? &quotient : nullptr;
}

}  // namespace

void define_angles(Graph& graph) {
    for (Node& node : graph.nodes) {
        const Node* quotient = match_atan2(graph, node);
        if (quotient == nullptr || !is_part_of_a_spectrum(graph, quotient->inputs[0])) continue;
        Expression& expression = edit<Elementwise>(node).expression;
        const ElementType type = expression.terms.back().type;
        const int usual = static_cast<int>(expression.terms.size()) - 1;
        const int zero = expression.literal(0);
        const auto test = [&](ScalarOp op, ValueId part) {
            const int operand = expression.operand(static_cast<int>(node.inputs.size()), type);
            node.inputs.push_back(part);
            return expression.apply(op, {operand, zero}, ElementType::boolean);
        };
        const int is_real = test(equal, quotient->inputs[0]);
        const int is_not_positive = test(less_equal, quotient->inputs[1]);
        // Term 0 says whether x is negative.
        const int on_axis = expression.apply(select, {0, expression.literal(pi), zero}, type);
        const int differs = expression.apply(logical_and, {is_real, is_not_positive}, ElementType::boolean);
        expression.apply(select, {differs, on_axis, usual}, type);
    }
}

}  // namespace keel
