// x / sqrt(mean(x * x) + epsilon) along the last axis, where x may be y - mean(y), in the spellings that exporters use.
#include <algorithm>

#include "ops/norm/norm.hpp"
#include "ops/reduce/reduce.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

using enum ScalarOp;

bool names_last_axis(const Graph& graph, ValueId tensor, ValueId axes) {
    const std::size_t rank = known_rank(graph, tensor);
    if (graph.values[tensor].known_shape == Shape{} || !graph.values[axes].has_data()) return false;
    const Shape named = graph.values[axes].integers();
    return named == Shape{-1} || named == Shape{static_cast<std::int64_t>(rank) - 1};
}

/// Each method gives the operand that its part of the pattern works on, and notes the nodes that it went through.
class NormMatch {
public:
    explicit NormMatch(Graph& graph) : graph_(graph) {}

    bool match(const Node& node, std::size_t numerator_side) {
        const ValueId numerator = node.inputs[numerator_side];
        const ValueId other = node.inputs[1 - numerator_side];
        const auto variance = applies(node, divide) ? deviation_of(other) : inverse_root_of(other);
        const auto squares =
            variance ? mean_of(params.epsilon_inside_root ? without_epsilon(*variance) : *variance) : std::nullopt;
        const auto base = squares ? square_of(*squares) : std::nullopt;
        if (!base) return false;

        const std::size_t before_centring = parts.size();
        const auto centred = centred_from(numerator);
        params.subtract_mean = centred && centred == centred_from(*base);
        if (!params.subtract_mean) parts.resize(before_centring);
        input = params.subtract_mean ? *centred : numerator;
        return params.subtract_mean || *base == numerator;
    }

    ValueId input = 0;
    NormParams params;
    std::vector<const Node*> parts;

private:
    ValueId through(const Node& node, ValueId operand) {
        parts.push_back(&node);
        return operand;
    }

    std::optional<ValueId> power_of(ValueId value, float exponent) {
        const auto operands = match_with_scalar(graph_, graph_.producer(value), power);
        return operands && operands->scalar == exponent
                   ? std::optional(through(graph_.producer(value), operands->tensor))
                   : std::nullopt;
    }

    std::optional<ValueId> root_of(ValueId value) {
        const Node& node = graph_.producer(value);
        return applies(node, sqrt) ? through(node, node.inputs[0]) : power_of(value, 0.5F);
    }

    /// A root, to which epsilon may be added.
    std::optional<ValueId> deviation_of(ValueId value) {
        const ValueId root = without_epsilon(value);
        params.epsilon_inside_root = root == value;
        return root_of(root);
    }

    std::optional<ValueId> inverse_root_of(ValueId value) {
        const Node& node = graph_.producer(value);
        if (applies(node, divide) && graph_.scalar(node.inputs[0], known_rank(graph_, node.inputs[1])) == 1.0F)
            return deviation_of(through(node, node.inputs[1]));
        const auto root = power_of(value, -1);
        return root ? deviation_of(*root) : power_of(value, -0.5F);
    }

    ValueId without_epsilon(ValueId value) {
        const auto operands = match_with_scalar(graph_, graph_.producer(value), add);
        if (!operands) return value;
        params.epsilon = operands->scalar;
        return through(graph_.producer(value), operands->tensor);
    }

    std::optional<ValueId> reduced_from(ValueId value, Reduction reduction) {
        const Node& node = graph_.producer(value);
        const auto* reduce = node.as<Reduce>();
        const bool matches = reduce != nullptr && reduce->reduction == reduction && reduce->keep_dims &&
                             names_last_axis(graph_, node.inputs[0], node.inputs[1]);
        return matches ? std::optional(through(node, node.inputs[0])) : std::nullopt;
    }

    /// A mean, or a sum divided by the length.
    std::optional<ValueId> mean_of(ValueId value) {
        const auto quotient = match_with_scalar(graph_, graph_.producer(value), divide);
        if (!quotient) return reduced_from(value, Reduction::mean);
        const auto summed = reduced_from(through(graph_.producer(value), quotient->tensor), Reduction::sum);
        if (!summed || known_rank(graph_, *summed) == 0) return std::nullopt;
        const std::int64_t length = graph_.values[*summed].shape().back();
        return length > 0 && static_cast<float>(length) == quotient->scalar ? summed : std::nullopt;
    }

    std::optional<ValueId> square_of(ValueId value) {
        const Node& node = graph_.producer(value);
        return applies(node, multiply) && node.inputs[0] == node.inputs[1] ? through(node, node.inputs[0])
                                                                           : power_of(value, 2);
    }

    std::optional<ValueId> centred_from(ValueId value) {
        const Node& node = graph_.producer(value);
        return applies(node, subtract) && mean_of(node.inputs[1]) == node.inputs[0]
                   ? std::optional(through(node, node.inputs[0]))
                   : std::nullopt;
    }

    Graph& graph_;
};

void recognise_norm_at(Graph& graph, const Readers& readers, Node& node) {
    if (const auto* mvn = node.as<Mvn>()) {
        if (!mvn->normalise_variance || node.inputs.size() < 2 ||
            !names_last_axis(graph, node.inputs[0], node.inputs[1]))
            return;
        node.operation = std::make_shared<Norm>(mvn->params);
        node.inputs.resize(1);
        return;
    }
    const std::size_t sides = applies(node, multiply) ? 2 : applies(node, divide) ? 1 : 0;
    for (std::size_t side = 0; side < sides && is_float(graph.values[node.inputs[0]].type); ++side) {
        NormMatch match(graph);
        if (!match.match(node, side) || precede_a_store(graph, readers, match.parts)) continue;
        for (const Node* part : match.parts) absorb(graph, node, *part);
        node.operation = std::make_shared<Norm>(match.params);
        node.inputs = {match.input};
        return;
    }
}

/// A constant gain and bias belong to the norm, so only the last of them rounds, by the contract of them all.
void extend_over_affine(Graph& graph, Node& norm, const Readers& readers) {
    Node* last = &norm;
    for (const ScalarOp op : {multiply, add}) {
        const std::vector<NodeId>& next = readers[last->outputs[0]];
        if (next.size() != 1 || next[0] == Graph::model_output) return;
        Node& node = graph.nodes[next[0]];
        const auto is_constant = [&](ValueId input) { return graph.producer(input).is_constant; };
        if (!applies(node, op) || std::ranges::none_of(node.inputs, is_constant)) continue;
        node.stated = combine(node.stated, last->stated);
        last->stated = all_f32;
        last = &node;
    }
}

}  // namespace

void recognise_norms(Graph& graph) {
    Readers readers = graph.readers();
    for (Node& node : graph.nodes) recognise_norm_at(graph, readers, node);
    graph.remove_unused_nodes();
    readers = graph.readers();
    for (Node& node : graph.nodes) {
        if (node.as<Norm>() != nullptr) extend_over_affine(graph, node, readers);
    }
}

}  // namespace keel
