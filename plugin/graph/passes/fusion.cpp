// Fusion of element-wise nodes with each other, and into the matmul or norm before them.
#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"
#include "kernel_selector/expression_source.hpp"

namespace keel {
namespace {

// Each operand takes 80 of the 1024 bytes that OpenCL promises for a kernel's arguments.
constexpr std::size_t most_operands = 6;
constexpr std::size_t most_terms = 96;

/// Builds an expression from parts of others. It reads each value once, however often the parts name it.
class Splice {
public:
    /// Appends a node's expression, with the terms in `known` in the place of those operands, and gives its last term.
    int append(const Node& node, const std::map<ValueId, int>& known) {
        const Fusable& operation = *node.as<Fusable>();
        std::vector<int> moved;
        for (Term term : operation.expression.terms) {
            if (term.op == ScalarOp::operand) {
                const ValueId value =
                    node.inputs[operation.own_inputs(node.inputs.size()) + static_cast<std::size_t>(term.integer)];
                moved.push_back(known.contains(value) ? known.at(value) : operand(value, term.type));
                continue;
            }
            for (int& argument : term.arguments) argument = moved[argument];
            moved.push_back(expression.add(std::move(term)));
        }
        return moved.empty() ? expression.add({.op = ScalarOp::result}) : moved.back();
    }

    Expression expression;
    std::vector<ValueId> operands;

private:
    int operand(ValueId value, ElementType type) {
        if (!terms_.contains(value)) {
            terms_[value] = expression.operand(static_cast<int>(operands.size()), type);
            operands.push_back(value);
        }
        return terms_[value];
    }

    std::map<ValueId, int> terms_;
};

void multiply_out_powers(Expression& expression) {
    Term& last = expression.terms.back();
    if (last.op != ScalarOp::power || !is_float(last.type) ||
        expression.terms[last.arguments[1]].op != ScalarOp::literal)
        return;
    const float exponent = expression.terms[last.arguments[1]].real;
    const int base = last.arguments[0];
    if (exponent != 2 && exponent != 3) return;
    last.op = ScalarOp::multiply;
    last.arguments = {base, base};
    if (exponent == 2) return;
    Term cube = last;
    last.store = Precision::f32;
    cube.arguments[0] = static_cast<int>(expression.terms.size()) - 1;
    expression.add(cube);
}

void simplify(Graph& graph, Node& node) {
    std::size_t rank = 0;
    for (const ValueId input : node.inputs) {
        if (!graph.producer(input).is_constant) rank = std::max(rank, known_rank(graph, input));
    }
    Splice splice;
    std::map<ValueId, int> literals;
    for (const ValueId input : node.inputs) {
        const auto scalar = graph.scalar(input, rank);
        if (!scalar) continue;
        const Value& value = graph.values[input];
        literals[input] = splice.expression.add({.op = ScalarOp::literal,
                                                 .type = value.type,
                                                 .integer = is_integer(value.type) ? value.integer() : 0,
                                                 .real = *scalar});
        node.absorb_origins(graph.producer(input));
    }
    splice.append(node, literals);
    multiply_out_powers(splice.expression);
    node.operation = std::make_shared<Elementwise>(splice.expression);
    node.inputs = splice.operands;
}

class Fuser {
public:
    explicit Fuser(Graph& graph) : graph_(graph), readers_(graph.readers()) {}

    /// Takes in producers for as long as there is one that only this node reads.
    void fuse_chain(NodeId id) {
        for (bool changed = true; changed;) {
            const std::vector<ValueId> inputs = graph_.nodes[id].inputs;
            changed = std::ranges::any_of(inputs, [&](ValueId input) {
                return graph_.producer(input).as<Elementwise>() != nullptr && fuse(id, input);
            });
        }
    }

    /// The latest producer goes first: the other operands are ready by the time that it runs.
    void fuse_epilogue(NodeId id) {
        std::vector<ValueId> inputs = graph_.nodes[id].inputs;
        std::ranges::sort(inputs, std::greater(), [&](ValueId input) { return graph_.producers[input]; });
        for (const ValueId input : inputs) {
            const Node& producer = graph_.producer(input);
            const auto* anchor = producer.as<Fusable>();
            if (anchor == nullptr || producer.as<Elementwise>() != nullptr ||
                !is_float(graph_.values[graph_.nodes[id].outputs[0]].type))
                continue;
            if (anchor->takes_epilogue(gather_inputs(producer, graph_.values)) && fuse(id, input)) return;
        }
    }

private:
    bool fuse(NodeId id, ValueId value) {
        Node& node = graph_.nodes[id];
        Node& producer = graph_.producer(value);
        if (readers_[value] != std::vector{id} || node.uses_fallback != producer.uses_fallback) return false;

        Splice splice;
        const int result = splice.append(producer, {});
        splice.append(node, {{value, result}});
        if (splice.operands.size() > most_operands || splice.expression.terms.size() > most_terms ||
            why_not_in_kernel(splice.expression))
            return false;

        for (const ValueId input : producer.inputs) {
            std::erase(readers_[input], graph_.producers[value]);
            if (std::ranges::count(readers_[input], id) == 0) readers_[input].push_back(id);
        }
        const auto operation = producer.as<Fusable>()->clone();
        producer.inputs.resize(operation->own_inputs(producer.inputs.size()));
        producer.inputs.insert(producer.inputs.end(), splice.operands.begin(), splice.operands.end());
        operation->expression = std::move(splice.expression);
        producer.operation = operation;
        producer.absorb_origins(node);
        producer.outputs = node.outputs;
        node = std::exchange(producer, Node{.removed = true});
        return true;
    }

    Graph& graph_;
    std::vector<std::vector<NodeId>> readers_;
};

}  // namespace

void simplify_expressions(Graph& graph) {
    for (Node& node : graph.nodes) {
        if (node.as<Elementwise>() != nullptr) simplify(graph, node);
    }
    graph.remove_unused_nodes();
}

void fuse_expressions(Graph& graph) {
    Fuser fuser(graph);
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        if (graph.nodes[id].as<Elementwise>() != nullptr) fuser.fuse_chain(id);
    }
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        if (graph.nodes[id].as<Elementwise>() != nullptr) fuser.fuse_epilogue(id);
    }
}

}  // namespace keel
