// Matmuls of constant weights take in their gates, their siblings and the norm before them.
#include <utility>

#include "ops/matmul/matmul.hpp"
#include "ops/norm/norm.hpp"
#include "ops/view/views.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"
#include "passes/splice.hpp"

namespace keel {
namespace {

// The least that OpenCL promises for one buffer.
constexpr std::size_t most_joined_bytes = std::size_t{128} << 20;
// The readers of one value that are looked through for siblings. All of them would be quadratic.
constexpr std::ptrdiff_t most_candidates = 64;

/// The operands of an expression that is result * gain + bias, with or without either.
struct Affine {
    std::optional<ValueId> gain;
    std::optional<ValueId> bias;
};

std::optional<Affine> match_affine(const Graph& graph, const Node& node, std::int64_t columns) {
    const Fusable& operation = *node.as<Fusable>();
    const std::vector<Term>& terms = operation.expression.terms;
    Affine affine;
    if (terms.empty()) return affine;
    const Term* term = &terms.back();
    for (const auto& [op, found] :
         {std::pair(ScalarOp::add, &affine.bias), std::pair(ScalarOp::multiply, &affine.gain)}) {
        if (term->op != op) continue;
        const std::size_t side = terms[term->arguments[0]].op == ScalarOp::operand ? 0 : 1;
        const Term& operand = terms[term->arguments[side]];
        if (operand.op != ScalarOp::operand) return std::nullopt;
        const ValueId value =
            node.inputs[operation.own_inputs(node.inputs.size()) + static_cast<std::size_t>(operand.integer)];
        if (!is_row(graph, value, columns) || known_rank(graph, value) > known_rank(graph, node.inputs[0]))
            return std::nullopt;
        *found = value;
        term = &terms[term->arguments[1 - side]];
    }
    return term->op == ScalarOp::result ? std::optional(affine) : std::nullopt;
}

const MatMul* as_layer(const Node& node) {
    const auto* matmul = node.as<MatMul>();
    return matmul != nullptr && matmul->is_layer() ? matmul : nullptr;
}

std::int64_t columns_of(const Node& node) {
    return node.as<MatMul>()->weights->layout.columns;
}

/// Weights that a host has placed stay where they are, and only those of one buffer can be joined.
bool is_placed(const Weights& weights) {
    return !weights.layout.parts.empty();
}

std::shared_ptr<const Weights> side_by_side(const std::vector<const Node*>& nodes) {
    auto joined = std::make_shared<Weights>(Weights{.layout = nodes[0]->as<MatMul>()->weights->layout});
    WeightLayout& layout = joined->layout;
    layout.columns = 0;
    layout.parts.clear();
    for (const Node* node : nodes) {
        const Weights& part = *joined->parts.emplace_back(node->as<MatMul>()->weights);
        if (is_placed(part)) {
            layout.parts.push_back({layout.tiles(), part.layout.tile_offset(0)});
            joined->storage = part.storage;
        }
        layout.columns += part.layout.columns;
    }
    return joined;
}

bool can_lie_together(const std::vector<const Node*>& nodes) {
    const std::shared_ptr<const Weights> joined = side_by_side(nodes);
    return is_placed(*joined) ? nodes.size() <= most_weight_parts : joined->layout.bytes() <= most_joined_bytes;
}

class Joiner {
public:
    explicit Joiner(Graph& graph) : graph_(graph), readers_(graph.readers()) {
        for (const Node& node : graph.nodes) {
            if (node.operation) ++uses_[node.operation->packed_weights()];
        }
    }

    /// A matmul whose epilogue reads a sibling of its own size takes it in as a first result.
    void join_gate(NodeId id) {
        Node& node = graph_.nodes[id];
        for (std::size_t input = 1; can_join(node) && input < node.inputs.size(); ++input) {
            const ValueId value = node.inputs[input];
            Node& gate = graph_.producer(value);
            if (readers_[value] != std::vector{id} || !are_alike(node, gate) || columns_of(node) != columns_of(gate))
                continue;
            Splice splice;
            splice.append(node, {{value, splice.append(gate, {})}}, 1);
            if (!splice.fits_a_kernel() || !can_lie_together({&gate, &node})) return;
            MatMul& matmul = edit<MatMul>(node);
            matmul.weights = side_by_side({&gate, &node});
            matmul.params.results = 2;
            matmul.expression = splice.expression;
            node.inputs.resize(1);
            node.inputs.insert(node.inputs.end(), splice.operands.begin(), splice.operands.end());
            node.absorb_origins(std::exchange(gate, Node{.removed = true}));
        }
    }

    /// The first of the siblings that have no epilogue but a bias makes the outputs of them all.
    void join_siblings(NodeId id) {
        if (!is_plain(graph_.nodes[id])) return;
        std::vector<const Node*> siblings;
        const std::vector<NodeId>& readers = readers_[graph_.nodes[id].inputs[0]];
        const auto first = std::ranges::lower_bound(readers, id);
        for (const NodeId other : std::span(first, first + std::min(most_candidates, readers.end() - first))) {
            if (other == Graph::model_output) continue;
            const Node& sibling = graph_.nodes[other];
            if (!is_plain(sibling) || !are_alike(graph_.nodes[id], sibling)) continue;
            siblings.push_back(&sibling);
            if (!can_lie_together(siblings)) siblings.pop_back();
        }
        if (siblings.size() < 2) return;

        Node joined = graph_.nodes[id];
        MatMul& matmul = edit<MatMul>(joined);
        matmul.weights = side_by_side(siblings);
        matmul.expression = {};
        joined.inputs.resize(1);
        joined.outputs.clear();
        const std::optional<TensorRef> biases = join_biases(siblings, matmul.weights->layout.columns, joined);
        for (const Node* sibling : siblings) {
            const ValueId output = joined.outputs.emplace_back(sibling->outputs[0]);
            matmul.column_counts.push_back(columns_of(*sibling));
            joined.absorb_origins(std::exchange(graph_.producer(output), Node{.removed = true}));
            graph_.producers[output] = id;
        }
        if (biases) {
            joined.inputs.push_back(graph_.add_constant({.name = joined.name, .type = "Const"}, *biases));
            matmul.expression.apply(ScalarOp::add,
                                    {matmul.expression.add({.op = ScalarOp::result}), matmul.expression.operand(0)},
                                    graph_.values[joined.outputs[0]].type);
        }
        graph_.nodes[id] = std::move(joined);
    }

private:
    /// Weights that other nodes read too would be held twice.
    bool can_join(const Node& node) {
        const MatMul* matmul = as_layer(node);
        return matmul != nullptr && !matmul->reshaping && matmul->weights->parts.empty() &&
               uses_[matmul->weights.get()] == 1 && columns_of(node) % packed_columns == 0 &&
               known_rank(graph_, node.inputs[0]) >= matmul->weights_batch.size() + 2;
    }

    bool is_plain(const Node& node) {
        const auto affine = can_join(node) ? match_affine(graph_, node, columns_of(node)) : std::nullopt;
        return affine && !affine->gain && (!affine->bias || graph_.producer(*affine->bias).is_constant);
    }

    bool are_alike(const Node& first, const Node& second) {
        if (!can_join(second)) return false;
        const Weights& own = *first.as<MatMul>()->weights;
        const Weights& other = *second.as<MatMul>()->weights;
        if (is_placed(own) && own.storage != other.storage) return false;
        WeightLayout layout = other.layout;
        layout.columns = own.layout.columns;
        layout.parts = own.layout.parts;
        return first.inputs[0] == second.inputs[0] && first.promise == second.promise &&
               first.uses_fallback == second.uses_fallback && layout == own.layout;
    }

    std::optional<TensorRef> join_biases(const std::vector<const Node*>& siblings, std::int64_t columns, Node& joined) {
        std::optional<TensorRef> biases;
        std::int64_t first = 0;
        for (const Node* sibling : siblings) {
            const std::int64_t count = columns_of(*sibling);
            if (const auto bias = match_affine(graph_, *sibling, count)->bias) {
                if (!biases) biases = TensorRef::on_host(ElementType::f32, {columns});
                HostLowering host;
                host.copy(host.reshape(graph_.values[*bias].tensor, {count}),
                          biases->viewed(biases->view.sliced(0, first, count)));
                joined.absorb_origins(graph_.producer(*bias));
            }
            first += count;
        }
        return biases;
    }

    Graph& graph_;
    Readers readers_;
    std::map<const Weights*, int> uses_;
};

/// The matmuls that read a norm's output, also behind a Reshape that keeps its rows. Nothing, if anything else does.
std::optional<std::vector<NodeId>> find_layers(const Graph& graph, const Readers& readers, const Node& norm) {
    std::vector<NodeId> layers;
    for (std::vector<ValueId> open = {norm.outputs[0]}; !open.empty();) {
        const ValueId value = open.back();
        open.pop_back();
        for (const NodeId id : readers[value]) {
            if (id == Graph::model_output) return std::nullopt;
            const Node& node = graph.nodes[id];
            if (node.as<ShapeOf>() != nullptr) continue;
            if (node.inputs[0] != value || std::ranges::count(node.inputs, value) != 1 ||
                node.uses_fallback != norm.uses_fallback)
                return std::nullopt;
            if (node.as<Reshaping>() != nullptr &&
                known_size(graph, node.outputs[0], 0) == known_size(graph, value, 0)) {
                open.push_back(node.outputs[0]);
            } else if (as_layer(node) != nullptr && !as_layer(node)->params.normalises) {
                layers.push_back(id);
            } else {
                return std::nullopt;
            }
        }
    }
    return layers;
}

void fuse_norm(Graph& graph, const Readers& readers, const Node& norm) {
    const std::int64_t length = known_size(graph, norm.inputs[0], 0);
    const auto affine = length > 0 ? match_affine(graph, norm, length) : std::nullopt;
    const auto layers = affine ? find_layers(graph, readers, norm) : std::nullopt;
    if (!layers) return;
    for (const NodeId id : *layers) {
        Node& node = graph.nodes[id];
        MatMul& matmul = edit<MatMul>(node);
        matmul.norm = norm.as<Norm>()->params();
        matmul.params.normalises = true;
        matmul.params.has_gain = affine->gain.has_value();
        matmul.params.has_bias = affine->bias.has_value();
        for (const std::optional<ValueId>& row : {affine->gain, affine->bias}) {
            if (row) node.inputs.insert(node.inputs.end() - matmul.expression.operand_count(), *row);
        }
        node.absorb_origins(norm);
    }
    for (const NodeId id : readers[norm.outputs[0]]) graph.nodes[id].inputs[0] = norm.inputs[0];
}

}  // namespace

void join_matmuls(Graph& graph) {
    const std::size_t count = graph.nodes.size();
    Joiner joiner(graph);
    for (NodeId id = 0; id < count; ++id) joiner.join_gate(id);
    for (NodeId id = 0; id < count; ++id) joiner.join_siblings(id);
    graph.sort_nodes();

    const Readers readers = graph.readers();
    for (const Node& node : graph.nodes) {
        if (node.as<Norm>() != nullptr) fuse_norm(graph, readers, node);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
