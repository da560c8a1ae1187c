// Fusion of element-wise nodes with each other, and into the matmul or norm before them.
#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/elements.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/quantised/integer_product.hpp"
#include "ops/quantised/quantisers.hpp"
#include "ops/view/views.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"
#include "passes/splice.hpp"

namespace keel {
namespace {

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

/// Each literal makes a program of its own, which takes a second to build, and PoCL keeps only 128 loaded. So in a
/// model with a new number in each node, the later ones stay operands, and those nodes share a program.
class LiteralBudget {
public:
    bool allows(const Node& node, ElementType type, float value) {
        // Each layer of a quantised model has scales of its own.
        const std::vector<Term>& terms = node.as<Elementwise>()->expression.terms;
        if (is_float(type) && node.inputs.size() == 3 && std::ranges::any_of(terms, holds_codes, &Term::type) &&
            terms.back().op != ScalarOp::select)
            return false;
        // An exponent, an integer divisor and the several limits of a FakeQuantize gain the most from being known.
        if (!is_float(type) || node.inputs.size() != 2 ||
            node.as<Elementwise>()->expression.terms.back().op == ScalarOp::power)
            return true;
        const auto bits = std::bit_cast<std::uint32_t>(value);
        if (known_.size() < most_literals) known_.insert(bits);
        return known_.contains(bits);
    }

private:
    static constexpr std::size_t most_literals = 32;
    std::set<std::uint32_t> known_;
};

void simplify(Graph& graph, Node& node, LiteralBudget& budget) {
    std::size_t rank = 0;
    for (const ValueId input : node.inputs) {
        if (!graph.producer(input).is_constant) rank = std::max(rank, known_rank(graph, input));
    }
    Splice splice;
    std::map<ValueId, int> literals;
    for (const ValueId input : node.inputs) {
        const auto scalar = graph.scalar(input, rank);
        const Value& value = graph.values[input];
        if (!scalar || !budget.allows(node, value.type, *scalar)) continue;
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

/// A step that writes codes rounds no float, which KEEL_NARROWEST must.
bool can_write(const Node& anchor, ElementType type) {
    return is_float(type) || (holds_codes(type) && !anchor.promise.narrowest &&
                              (anchor.as<Convolution>() != nullptr || anchor.as<IntegerProduct>() != nullptr));
}

class Fuser {
public:
    explicit Fuser(Graph& graph) : graph_(graph) {
        for (const std::vector<NodeId>& each : graph.readers()) readers_.emplace_back(each.begin(), each.end());
    }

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
                !can_write(producer, graph_.values[graph_.nodes[id].outputs[0]].type))
                continue;
            if (anchor->takes_epilogue(gather_inputs(producer, graph_.values)) && fuse(id, input)) return;
        }
    }

    /// Some exporters flatten the rows around each matmul. The Reshape that restores them must not end its epilogue.
    void fuse_reshape(NodeId id) {
        Node& node = graph_.nodes[id];
        const ValueId product = node.inputs[0];
        Node& producer = graph_.producer(product);
        const auto* matmul = producer.as<MatMul>();
        if (matmul == nullptr || !matmul->is_layer() || matmul->is_grouped || matmul->reshaping ||
            node.inputs.size() != 2 || !is_only_reader(id, product) || node.uses_fallback != producer.uses_fallback)
            return;
        const std::int64_t columns = matmul->weights->layout.columns;
        const std::size_t rank = known_rank(graph_, producer.inputs[0]);
        const auto is_unaffected = [&](ValueId operand) {
            return is_constant_row(graph_, operand, columns) && known_rank(graph_, operand) <= rank;
        };
        if (rank < 2 || rank != known_rank(graph_, product) || known_rank(graph_, node.outputs[0]) < rank ||
            known_size(graph_, node.outputs[0], 0) != columns ||
            !std::all_of(producer.inputs.begin() + 1, producer.inputs.end(), is_unaffected))
            return;
        hand_over_inputs(id, product);
        edit<MatMul>(producer).reshaping = node.operation;
        producer.inputs.insert(producer.inputs.begin() + 1, node.inputs[1]);
        take_place(node, producer);
    }

private:
    bool is_only_reader(NodeId id, ValueId value) const {
        return readers_[value].size() == 1 && readers_[value].contains(id);
    }

    /// One number for each channel of an image, as in squeeze-and-excitation. Each pixel would compute it again.
    bool is_gate(ValueId value, ValueId result) const {
        return known_rank(graph_, value) == 4 && known_rank(graph_, result) == 4 && known_size(graph_, value, 0) == 1 &&
               known_size(graph_, value, 1) == 1 && known_size(graph_, value, 2) > 1 &&
               known_size(graph_, result, 0) != 1 && known_size(graph_, result, 1) != 1;
    }

    bool fuse(NodeId id, ValueId value) {
        Node& node = graph_.nodes[id];
        if (is_gate(value, node.outputs[0])) return false;
        Node& producer = graph_.producer(value);
        if (!is_only_reader(id, value) || node.uses_fallback != producer.uses_fallback) return false;

        Splice splice;
        const int result = splice.append(producer, {});
        splice.append(node, {{value, result}});
        if (!splice.fits_a_kernel()) return false;

        hand_over_inputs(id, value);
        const auto operation = producer.as<Fusable>()->clone();
        producer.inputs.resize(operation->own_inputs(producer.inputs.size()));
        producer.inputs.insert(producer.inputs.end(), splice.operands.begin(), splice.operands.end());
        operation->expression = std::move(splice.expression);
        producer.operation = operation;
        take_place(node, producer);
        return true;
    }

    void hand_over_inputs(NodeId id, ValueId value) {
        for (const ValueId input : graph_.producer(value).inputs) {
            readers_[input].erase(graph_.producers[value]);
            readers_[input].insert(id);
        }
    }

    static void take_place(Node& node, Node& producer) {
        producer.absorb_origins(node);
        producer.outputs = node.outputs;
        node = std::exchange(producer, Node{.removed = true});
    }

    Graph& graph_;
    std::vector<std::set<NodeId>> readers_;
};

}  // namespace

void simplify_expressions(Graph& graph) {
    LiteralBudget budget;
    for (Node& node : graph.nodes) {
        if (node.as<Elementwise>() != nullptr) simplify(graph, node, budget);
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
        if (graph.nodes[id].as<Reshaping>() != nullptr) fuser.fuse_reshape(id);
    }
}

}  // namespace keel
