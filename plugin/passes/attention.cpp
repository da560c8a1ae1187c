// Attention from its decomposed form, and the parts around it that it can do itself.
#include "ops/attention/attention.hpp"

#include <array>
#include <utility>

#include "keel/error.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/rope/rope.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/view/views.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"
#include "passes/splice.hpp"

namespace keel {
namespace {

using Role = Attention::Role;

constexpr std::size_t most_masks = 3;
// Far more nodes than any exporter puts there. It bounds the recursion.
constexpr std::size_t most_score_nodes = 32;

const MatMul* as_plain_product(const Graph& graph, const Node& node) {
    const auto* matmul = node.as<MatMul>();
    const bool matches = matmul != nullptr && !matmul->weights && !matmul->transpose_left &&
                         !matmul->params.left_is_constant && is_float(graph.values[node.inputs[0]].type) &&
                         known_rank(graph, node.inputs[0]) >= 2 && known_rank(graph, node.inputs[1]) >= 2;
    return matches ? matmul : nullptr;
}

/// What lies between Q.K and the softmax, read from the softmax backwards.
struct Scores {
    const Node* product = nullptr;
    AttentionParams params;
    Splice mask;
    std::size_t mask_count = 0;
    std::vector<const Node*> parts;
    std::vector<const Node*> regroups;  ///< the Reshapes around the masks, the last first

    void add_to_mask(const std::function<int()>& make_term) {
        const int before = static_cast<int>(mask.expression.terms.size()) - 1;
        const int term = make_term();
        if (mask_count++ > 0) mask.expression.apply(ScalarOp::add, {before, term});
    }
};

class ScoreMatch {
public:
    ScoreMatch(Graph& graph, const Readers& readers) : graph_(graph), readers_(readers) {}

    std::optional<Scores> from_sum(ValueId first, ValueId second, const Scores& so_far) {
        for (const auto& sides : {std::pair(first, second), std::pair(second, first)}) {
            Scores masked = so_far;
            masked.add_to_mask([&] { return masked.mask.operand(sides.second, graph_.values[sides.second].type); });
            if (auto found = from(sides.first, masked)) return found;
        }
        return std::nullopt;
    }

    std::optional<Scores> from(ValueId value, Scores scores) {
        const Node& node = graph_.producer(value);
        if (readers_[value].size() != 1 || scores.parts.size() == most_score_nodes) return std::nullopt;
        scores.parts.push_back(&node);
        AttentionParams& params = scores.params;
        if (as_plain_product(graph_, node) != nullptr) {
            if (scores.regroups.size() == 1) return std::nullopt;
            scores.product = &node;
            if (params.soft_cap != 0) params.scale *= params.soft_cap;
            return scores;
        }
        if (const auto scaled = match_scale(graph_, node)) {
            params.scale *= scaled->scalar;
            return from(scaled->tensor, scores);
        }
        if (applies(node, ScalarOp::tanh) && params.soft_cap == 0 && params.scale != 0) {
            params.soft_cap = std::exchange(params.scale, 1.0F);
            return from(node.inputs[0], scores);
        }
        if (node.as<Reshaping>() != nullptr) return from_reshape(node, scores);
        if (params.scale != 1 || params.soft_cap != 0 || scores.mask_count == most_masks) return std::nullopt;
        if (applies(node, ScalarOp::add)) return from_sum(node.inputs[0], node.inputs[1], scores);
        return applies(node, ScalarOp::select) ? from_selection(node, scores) : std::nullopt;
    }

private:
    /// Some models multiply with the heads in the batch, and part the two only to add the mask.
    std::optional<Scores> from_reshape(const Node& node, Scores scores) {
        const bool joins = scores.regroups.empty();
        if (node.inputs.size() != 2 || scores.regroups.size() == 2 || (joins && scores.mask_count > 0) ||
            known_rank(graph_, node.inputs[0]) != (joins ? 4 : 3) ||
            known_rank(graph_, node.outputs[0]) != (joins ? 3 : 4))
            return std::nullopt;
        scores.regroups.push_back(&node);
        if (!joins) scores.mask_count = most_masks;
        return from(node.inputs[0], scores);
    }

    std::optional<Scores> from_selection(const Node& node, Scores scores) {
        for (const std::size_t side : {1, 2}) {
            const auto filler = graph_.scalar(node.inputs[3 - side], known_rank(graph_, node.inputs[side]));
            if (!filler || !(*filler < absorbs_any_score)) continue;
            Expression& mask = scores.mask.expression;
            scores.add_to_mask([&] {
                const int condition = scores.mask.operand(node.inputs[0], ElementType::boolean);
                return mask.apply(ScalarOp::select, {condition, mask.literal(side == 1 ? 0 : *filler),
                                                     mask.literal(side == 1 ? *filler : 0)});
            });
            // A mask under the selection would still be added to the keys that it replaces.
            scores.mask_count = most_masks;
            return from(node.inputs[side], scores);
        }
        return std::nullopt;
    }

    Graph& graph_;
    const Readers& readers_;
};

/// Scores and weights are never stored, so a request to keep them in f32 falls to the stages that hold them.
void absorb_stage(Graph& graph, Node& attention, const Node& part) {
    const Precision store = attention.stated.store;
    absorb(graph, attention, part);
    attention.stated.store = store;
    if (part.stated.store == Precision::f32 || part.stated.store == Precision::bf16)
        attention.stated = combine(attention.stated, {.acc = Precision::f32, .src = Precision::f32});
}

/// PyTorch writes select(isnan(w), 0, w) after the softmax, for the rows that are all masked. Keel's softmax gives
/// those zeros by itself. Gives the two nodes, the last first.
std::vector<const Node*> match_nan_guard(Graph& graph, const Readers& readers, ValueId value) {
    const Node& selection = graph.producer(value);
    if (!applies(selection, ScalarOp::select)) return {};
    const Node& test = graph.producer(selection.inputs[0]);
    const ValueId weights = selection.inputs[2];
    const auto reads_weights = [&](ValueId input) { return input == weights; };
    const auto* formula = test.as<Elementwise>();
    const bool matches = formula != nullptr && formula->expression.terms.size() == test.inputs.size() + 1 &&
                         formula->expression.terms.back().op == ScalarOp::not_equal &&
                         std::ranges::all_of(test.inputs, reads_weights) && readers[weights].size() == 2 &&
                         readers[selection.inputs[0]].size() == 1 &&
                         graph.scalar(selection.inputs[1], known_rank(graph, weights)) == 0.0F;
    return matches ? std::vector{&selection, &test} : std::vector<const Node*>{};
}

/// PyTorch scales each of Q and K by the root of the scale. Gives whether it did.
bool take_in_scales(Graph& graph, const Readers& readers, std::vector<ValueId>& inputs, Scores& scores) {
    const std::array nodes = {&graph.producer(inputs[0]), &graph.producer(inputs[1])};
    const auto queries = match_scale(graph, *nodes[0]);
    const auto keys = match_scale(graph, *nodes[1]);
    if (!queries || !keys || readers[inputs[0]].size() != 1 || readers[inputs[1]].size() != 1) return false;
    const float scale = scores.params.scale * queries->scalar * keys->scalar;
    if (!std::isnormal(scale)) return false;
    scores.params.scale = scale;
    scores.parts.insert(scores.parts.end(), nodes.begin(), nodes.end());
    inputs[0] = queries->tensor;
    inputs[1] = keys->tensor;
    return true;
}

/// False where the sizes that are known show that its Reshapes do more than part the heads.
bool take_in_regroups(const Graph& graph, const Scores& scores, Attention& attention, std::vector<ValueId>& inputs) {
    if (scores.regroups.empty()) return true;
    attention.regroups = {scores.regroups[1]->operation, scores.regroups[0]->operation};
    attention.roles.insert(attention.roles.end(), {Role::head_split, Role::head_join});
    inputs.insert(inputs.end(), {scores.regroups[1]->inputs[1], scores.regroups[0]->inputs[1]});
    try {
        return known_rank(graph, inputs[2]) <= 3 &&
               attention.output_shapes(gather_inputs({.inputs = inputs}, graph.values))[0].size() == 3;
    } catch (const InputError&) {
        return false;
    } catch (const Undecided&) {
        return false;
    }
}

void recognise_attention_at(Graph& graph, const Readers& readers, Node& node) {
    const MatMul* weighting = as_plain_product(graph, node);
    if (weighting == nullptr || weighting->transpose_right || readers[node.inputs[0]].size() != 1) return;
    const std::vector<const Node*> guard = match_nan_guard(graph, readers, node.inputs[0]);
    const Node& normalising = graph.producer(guard.empty() ? node.inputs[0] : guard[0]->inputs[2]);
    const auto* softmax = normalising.as<Softmax>();
    const std::size_t rank = known_rank(graph, node.inputs[0]);
    if (softmax == nullptr || normalise_axis(softmax->axis, rank) != rank - 1 || softmax->params.has_sinks ||
        softmax->params.max_bias != 0)
        return;

    ScoreMatch match(graph, readers);
    Scores start{.params = {.scale = softmax->params.scale}, .parts = {&normalising}};
    const bool is_plain_sum = softmax->params.has_mask && softmax->params.scale == 1;
    if (softmax->params.has_mask && !is_plain_sum)
        start.add_to_mask(
            [&] { return start.mask.operand(normalising.inputs[1], graph.values[normalising.inputs[1]].type); });
    auto scores = is_plain_sum ? match.from_sum(normalising.inputs[0], normalising.inputs[1], start)
                               : match.from(normalising.inputs[0], start);
    if (!scores) return;

    const auto attention = std::make_shared<Attention>();
    attention->keys_are_transposed = !scores->product->as<MatMul>()->transpose_right;
    std::vector<ValueId> inputs = {scores->product->inputs[0], scores->product->inputs[1], node.inputs[1]};
    const std::int64_t head_size =
        std::max(known_size(graph, inputs[0], 0), known_size(graph, inputs[1], attention->keys_are_transposed ? 1 : 0));
    for (const std::int64_t size : {head_size, known_size(graph, inputs[2], 0)}) {
        if (size <= 0 || size > largest_head) return;
    }
    const bool was_scaled_first = take_in_scales(graph, readers, inputs, *scores);
    attention->params = scores->params;
    attention->mask = scores->mask.expression;
    inputs.insert(inputs.end(), scores->mask.operands.begin(), scores->mask.operands.end());
    attention->roles.resize(inputs.size(), Role::mask);
    if (!take_in_regroups(graph, *scores, *attention, inputs)) return;
    scores->parts.insert(scores->parts.end(), guard.begin(), guard.end());
    for (const Node* part : scores->parts) absorb_stage(graph, node, *part);
    // The model's scales kept its sums within the range of a half.
    if (was_scaled_first) node.stated = combine(node.stated, {.acc = Precision::f32});
    node.inputs = inputs;
    node.operation = attention;
}

void remove_inputs(Node& node, Attention& attention, Role role) {
    for (std::size_t input = node.inputs.size(); input-- > 0;) {
        if (attention.roles[input] != role) continue;
        node.inputs.erase(node.inputs.begin() + static_cast<std::ptrdiff_t>(input));
        attention.roles.erase(attention.roles.begin() + static_cast<std::ptrdiff_t>(input));
    }
}

std::vector<ValueId> mask_operands(const Node& node) {
    std::vector<ValueId> operands;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        if (node.as<Attention>()->roles[input] == Role::mask) operands.push_back(node.inputs[input]);
    }
    return operands;
}

/// Whether a Reshaping from [batch, ..., length, D] to the like, whose other sizes are known, keeps those two apart.
bool keeps_batch(const Graph& graph, const Node& node) {
    const ValueId source = node.inputs[0];
    const std::int64_t batch = graph.values[source].shape()[0];
    const std::int64_t length = known_size(graph, source, 1);
    if (batch > 0 && batch == graph.values[node.outputs[0]].shape()[0]) return true;
    if (length > 0 && length == known_size(graph, node.outputs[0], 1)) return true;
    Values inputs = gather_inputs(node, graph.values);
    if (!std::all_of(inputs.begin() + 1, inputs.end(), [](const Value& input) { return input.has_data(); }))
        return false;
    // A constant pattern states a size, copies it or infers it, so one that fits two unlike shapes fits all.
    return std::ranges::all_of(std::array{2, 3}, [&](std::int64_t size) {
        Shape& shape = inputs[0].known_shape.emplace(graph.values[source].shape());
        if (batch == dynamic_dim) shape[0] = size;
        if (length == dynamic_dim) shape[shape.size() - 2] = size + 3;
        try {
            return node.operation->output_shapes(inputs)[0][0] == shape[0];
        } catch (const InputError&) {
            return false;
        }
    });
}

/// [B, H, L, D] -> [B, H, 1, L, D] -> [B, H, G, L, D] -> [B, H * G, L, D]. Gives the three nodes, the last first.
std::vector<const Node*> match_repeat(const Graph& graph, ValueId value) {
    const Node& merging = graph.producer(value);
    if (merging.as<Reshaping>() == nullptr) return {};
    const Node& repeating = graph.producer(merging.inputs[0]);
    if (repeating.as<Broadcast>() == nullptr || !repeating.as<Broadcast>()->aligns_last_axes()) return {};
    const Node& widening = graph.producer(repeating.inputs[0]);
    if (widening.as<Reshaping>() == nullptr || merging.inputs.size() != 2) return {};

    const ValueId source = widening.inputs[0];
    const std::int64_t heads = known_size(graph, source, 2);
    const std::int64_t size = known_size(graph, source, 0);
    const std::int64_t group = known_size(graph, merging.inputs[0], 2);
    const auto has_heads = [&](ValueId each, const Shape& middle) {
        const std::size_t rank = known_rank(graph, each);
        if (rank != middle.size() + 3) return false;
        const Shape& shape = graph.values[each].shape();
        return shape.back() == size && common_size(shape[0], known_size(graph, source, 3)) &&
               common_size(shape[rank - 2], known_size(graph, source, 1)) &&
               std::equal(middle.begin(), middle.end(), shape.begin() + 1);
    };
    const bool matches = heads > 0 && size > 0 && group > 0 && has_heads(source, {heads}) &&
                         has_heads(repeating.inputs[0], {heads, 1}) && has_heads(merging.inputs[0], {heads, group}) &&
                         has_heads(value, {heads * group}) && keeps_batch(graph, widening);
    return matches ? std::vector{&merging, &repeating, &widening} : std::vector<const Node*>{};
}

void take_in_key_transpose(Graph& graph, Node& node, Attention& attention) {
    const Node& producer = graph.producer(node.inputs[1]);
    if (!attention.keys_are_transposed || producer.as<Transpose>() == nullptr ||
        known_rank(graph, producer.inputs[0]) != 4 || !graph.values[producer.inputs[1]].has_data() ||
        Transpose::order(gather_inputs(producer, graph.values)) != Shape{0, 1, 3, 2})
        return;
    node.absorb_origins(producer);
    node.inputs[1] = producer.inputs[0];
    attention.keys_are_transposed = false;
}

void take_in_repeats(Graph& graph, Node& node, Attention& attention) {
    const std::vector<const Node*> keys = match_repeat(graph, node.inputs[1]);
    const std::vector<const Node*> values = match_repeat(graph, node.inputs[2]);
    if (attention.keys_are_transposed || attention.regroups[0] || attention.group != 1 || keys.empty() ||
        values.empty())
        return;
    const auto group_of = [&](const std::vector<const Node*>& repeat) {
        return known_size(graph, repeat[0]->inputs[0], 2);
    };
    if (group_of(keys) != group_of(values) ||
        known_size(graph, node.inputs[1], 2) != known_size(graph, node.inputs[2], 2))
        return;
    attention.group = group_of(keys);
    for (std::size_t part = 0; part < 2; ++part) {
        const std::vector<const Node*>& repeat = part == 0 ? keys : values;
        for (const Node* step : repeat) node.absorb_origins(*step);
        node.inputs[1 + part] = repeat[2]->inputs[0];
        node.inputs.push_back(repeat[1]->inputs[1]);
        attention.roles.push_back(part == 0 ? Role::key_repeat : Role::value_repeat);
        if (keeps_batch(graph, *repeat[0])) continue;
        attention.merges.at(part) = repeat[0]->operation;
        node.inputs.push_back(repeat[0]->inputs[1]);
        attention.roles.push_back(part == 0 ? Role::key_merge : Role::value_merge);
    }
}

bool is_cheap(const Term& term) {
    using enum ScalarOp;
    constexpr ScalarOp cheap[] = {operand,  literal,       convert,     negate,     logical_not, add,   subtract,
                                  multiply, minimum,       maximum,     equal,      not_equal,   less,  less_equal,
                                  greater,  greater_equal, logical_and, logical_or, logical_xor, select};
    return std::ranges::count(cheap, term.op) != 0;
}

/// Puts the producer of one operand in its place, if that operand is as large as the scores and cheap to compute.
bool inline_operand(Graph& graph, const Readers& readers, Node& node, ValueId operand) {
    // Attention's other arguments leave room for no more. A band takes three.
    const std::size_t most_operands = node.as<Attention>()->has_band() ? 1 : 4;
    constexpr std::size_t most_terms = 32;
    // Each Broadcast that is taken in leaves its shape as an input.
    constexpr std::size_t most_inputs = 32;
    const Node& producer = graph.producer(operand);
    if (node.inputs.size() >= most_inputs || known_rank(graph, operand) < 2 || known_size(graph, operand, 0) == 1 ||
        known_size(graph, operand, 1) == 1 || producer.uses_fallback || precede_a_store(graph, readers, {&producer}))
        return false;

    Splice splice;
    int term = 0;
    if (producer.as<Elementwise>() != nullptr &&
        std::ranges::all_of(producer.as<Elementwise>()->expression.terms, is_cheap)) {
        term = splice.append(producer, {});
    } else if (producer.as<Broadcast>() != nullptr && producer.as<Broadcast>()->aligns_last_axes() &&
               known_rank(graph, operand) <= known_rank(graph, node.inputs[0])) {
        term = splice.operand(producer.inputs[0], graph.values[operand].type);
    } else {
        return false;
    }
    const int last = splice.append(node.as<Attention>()->mask, mask_operands(node), {{operand, term}});
    if (splice.operands.size() > most_operands || splice.expression.terms.size() > most_terms ||
        last + 1 != std::ssize(splice.expression.terms))
        return false;

    Attention& attention = edit<Attention>(node);
    remove_inputs(node, attention, Role::mask);
    node.inputs.insert(node.inputs.end(), splice.operands.begin(), splice.operands.end());
    attention.roles.resize(node.inputs.size(), Role::mask);
    attention.mask = splice.expression;
    if (producer.as<Broadcast>() != nullptr) {
        node.inputs.push_back(producer.inputs[1]);
        attention.roles.push_back(Role::least_shape);
    }
    node.absorb_origins(producer);
    return true;
}

}  // namespace

void recognise_attention(Graph& graph) {
    const Readers readers = graph.readers();
    for (Node& node : graph.nodes) recognise_attention_at(graph, readers, node);
    graph.remove_unused_nodes();
}

void simplify_attention(Graph& graph) {
    for (Node& node : graph.nodes) {
        if (node.as<Attention>() == nullptr) continue;
        Attention& attention = edit<Attention>(node);
        remove_inputs(node, attention, Role::ignored);
        const std::vector<ValueId> mask = mask_operands(node);
        if (attention.mask.terms.size() == 1 && is_float(graph.values[mask[0]].type) &&
            graph.scalar(mask[0], known_rank(graph, node.inputs[0])) == 0.0F) {
            remove_inputs(node, attention, Role::mask);
            attention.mask = {};
        }
        take_in_key_transpose(graph, node, attention);
        take_in_repeats(graph, node, attention);
    }
    graph.remove_unused_nodes();
}

void fuse_masks(Graph& graph) {
    const Readers readers = graph.readers();
    for (Node& node : graph.nodes) {
        for (bool changed = node.as<Attention>() != nullptr; changed;)
            changed = std::ranges::any_of(
                mask_operands(node), [&](ValueId operand) { return inline_operand(graph, readers, node, operand); });
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
