// torchvision's SSDs keep the best boxes of each class in a loop, which its exporter unrolls:
//
//     column = scores[:, class]
//     passed = column > threshold
//     best, order = column[passed].topk(min(most, count of passed))
//
// and then join each `best`, each boxes[passed][order], and each class, repeated. As it is written, that waits for the
// device once and launches ten kernels for each class.
#include <tuple>

#include "base/elements.hpp"
#include "ops/concat/concat.hpp"
#include "ops/detection/best_of_classes.hpp"
#include "ops/gather/gather.hpp"
#include "ops/gather/indexing.hpp"
#include "ops/ranking/top_k.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/view/reshapes.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// What the turns of one loop share: the scores, the threshold and the most boxes.
using Loop = std::tuple<ValueId, float, std::int64_t>;

/// One input of a Concat.
struct Part {
    enum class Role { scores, rows, label };

    Loop loop;
    std::int64_t column = 0;
    ValueId mask = 0;
    Role role = Role::scores;
    ValueId source = 0;  ///< the tensor whose rows it takes, or the label
};

class Matcher {
public:
    explicit Matcher(Graph& graph) : graph_(graph) {}

    std::optional<Part> part(ValueId value) {
        const Node& node = graph_.producer(value);
        if (node.as<TopK>() != nullptr) return ranking(value, 0);
        if (node.as<Broadcast>() != nullptr && node.inputs.size() == 2 && integer(node.inputs[0]) &&
            known_rank(graph_, value) == 1) {
            const Node& sizes = graph_.producer(node.inputs[1]);
            auto found = sizes.as<ShapeOf>() != nullptr && known_rank(graph_, node.inputs[0]) == 0
                             ? ranking(sizes.inputs[0], 0)
                             : std::nullopt;
            if (found) std::tie(found->role, found->source) = std::pair(Part::Role::label, node.inputs[0]);
            return found;
        }
        if (node.as<Gather>() == nullptr || integer(node.inputs[2]) != 0) return std::nullopt;
        auto found = ranking(node.inputs[1], 1);
        const auto taken = masked(node.inputs[0]);
        if (!found || !taken || taken->second != found->mask) return std::nullopt;
        std::tie(found->role, found->source) = std::pair(Part::Role::rows, taken->first);
        return found;
    }

    std::optional<std::int64_t> integer(ValueId value) {
        const Value& known = graph_.values[value];
        if (!graph_.producer(value).is_constant || !is_integer(known.type) || !known.has_data() ||
            known.tensor.view.count() != 1)
            return std::nullopt;
        return known.integer();
    }

private:
    const Node& behind_reshapes(ValueId value) const {
        while (graph_.producer(value).as<Reshaping>() != nullptr) value = graph_.producer(value).inputs[0];
        return graph_.producer(value);
    }

    /// For data[mask], the data and the mask, which is a vector.
    std::optional<std::pair<ValueId, ValueId>> masked(ValueId value) const {
        const Node& node = graph_.producer(value);
        if (node.as<GatherNd>() == nullptr || known_rank(graph_, value) == 0 ||
            known_rank(graph_, value) != known_rank(graph_, node.inputs[0]))
            return std::nullopt;
        const Node& turned = graph_.producer(node.inputs[1]);
        if (turned.as<Transpose>() == nullptr || known_size(graph_, node.inputs[1], 0) != 1) return std::nullopt;
        const Node& places = graph_.producer(turned.inputs[0]);
        if (places.as<NonZero>() == nullptr || known_rank(graph_, places.inputs[0]) != 1) return std::nullopt;
        return std::pair(node.inputs[0], places.inputs[0]);
    }

    /// For min(most, the length of `list`), the most.
    std::optional<std::int64_t> most_of(ValueId count, ValueId list) {
        if (const auto most = integer(count)) return most;
        const Node& least = behind_reshapes(count);
        if (least.as<Reduce>() == nullptr || least.as<Reduce>()->reduction != Reduction::minimum ||
            !integer(least.inputs[1]))
            return std::nullopt;
        const Node& both = graph_.producer(least.inputs[0]);
        if (both.as<Concat>() == nullptr || both.inputs.size() != 2 || known_rank(graph_, least.inputs[0]) != 1)
            return std::nullopt;
        const Node* length = &behind_reshapes(both.inputs[1]);
        if (length->as<Gather>() != nullptr && integer(length->inputs[1]) == 0)
            length = &graph_.producer(length->inputs[0]);
        return length->as<ShapeOf>() != nullptr && length->inputs[0] == list ? integer(both.inputs[0]) : std::nullopt;
    }

    /// For that output of one turn's TopK.
    std::optional<Part> ranking(ValueId value, std::size_t output) {
        const Node& node = graph_.producer(value);
        const auto* top = node.as<TopK>();
        if (top == nullptr || node.outputs.size() != 2 || node.outputs[output] != value ||
            top->params().smallest_first || top->params().by_index)
            return std::nullopt;
        const auto taken = masked(node.inputs[0]);
        const auto most = most_of(node.inputs[1], node.inputs[0]);
        if (!taken || !most || *most < 0) return std::nullopt;
        const auto test = match_with_scalar(graph_, graph_.producer(taken->second), ScalarOp::greater);
        if (!test || test->tensor != taken->first || std::isnan(test->scalar)) return std::nullopt;
        const Node& column = graph_.producer(taken->first);
        if (column.as<Gather>() == nullptr || integer(column.inputs[2]) != 1) return std::nullopt;
        const ValueId scores = column.inputs[0];
        const auto index = integer(column.inputs[1]);
        if (known_rank(graph_, scores) != 2 || graph_.values[scores].type != ElementType::f32 || !index || *index < 0 ||
            *index >= known_size(graph_, scores, 0))
            return std::nullopt;
        return Part{{scores, test->scalar, *most}, *index, taken->second};
    }

    Graph& graph_;
};

/// The inputs of a Concat, where they are the same part of each turn of one loop.
std::vector<Part> parts_of(Graph& graph, const Node& node) {
    if (node.as<Concat>() == nullptr || node.inputs.size() < 2 || known_rank(graph, node.outputs[0]) == 0) return {};
    // It joins along the first axis if it keeps the size of each other one.
    const Shape& whole = graph.values[node.outputs[0]].shape();
    const Shape row = sizes_between(whole, 1, whole.size());
    if (!is_static(row) || element_count(row) == 0) return {};
    std::vector<Part> parts;
    for (const ValueId input : node.inputs) {
        const auto part = Matcher(graph).part(input);
        if (!part || sizes_between(graph.values[input].shape(), 1, whole.size()) != row) return {};
        const Part& first = parts.empty() ? *part : parts[0];
        if (part->loop != first.loop || part->role != first.role ||
            (first.role == Part::Role::rows && part->source != first.source))
            return {};
        parts.push_back(*part);
    }
    return parts;
}

}  // namespace

void join_class_loops(Graph& graph) {
    std::map<std::pair<Loop, Shape>, NodeId> joined_loops;
    for (NodeId id = 0, end = graph.nodes.size(); id < end; ++id) {
        const std::vector<Part> parts = parts_of(graph, graph.nodes[id]);
        if (parts.empty()) continue;
        const auto [scores, threshold, most] = parts[0].loop;
        const ValueId output = graph.nodes[id].outputs[0];
        const auto named = [&] { return Node{.name = graph.nodes[id].name, .type = graph.nodes[id].type}; };
        const auto add_constant = [&](ElementType type, const Shape& shape, const Shape& values) {
            Node constant = named();
            constant.is_constant = true;
            return graph.nodes[graph.add(constant, {{type, shape, TensorRef::from_integers(type, shape, values)}})]
                .outputs[0];
        };
        Shape classes;
        Shape labels;
        for (const Part& part : parts) {
            classes.push_back(part.column);
            if (part.role == Part::Role::label) labels.push_back(graph.values[part.source].tensor.integers()[0]);
        }
        const auto [entry, is_new] = joined_loops.try_emplace({parts[0].loop, classes});
        if (is_new) {
            Node best = named();
            best.operation = std::make_shared<BestOfClasses>(classes, threshold, most);
            best.inputs = {scores};
            entry->second = graph.add_inferred(best, 3);
        }
        const auto is_outside = [&](NodeId other) {
            return other == graph.producers[scores] || other == graph.producers[parts[0].source] ||
                   graph.nodes[other].is_constant;
        };
        for (const NodeId turn : graph.ancestors(output, is_outside)) {
            if (!is_outside(turn)) absorb(graph, graph.nodes[entry->second], graph.nodes[turn]);
        }

        const std::vector<ValueId> lists = graph.nodes[entry->second].outputs;
        std::vector<ValueId> inputs = {lists[0]};
        if (parts[0].role == Part::Role::rows) inputs = {parts[0].source, lists[1]};
        if (!labels.empty()) inputs = {add_constant(graph.values[output].type, {std::ssize(labels)}, labels), lists[2]};
        if (inputs.size() > 1) inputs.push_back(add_constant(ElementType::i64, {}, {0}));
        Node& node = graph.nodes[id];
        node.operation =
            inputs.size() > 1 ? OperationPtr(std::make_shared<Gather>(0, false)) : std::make_shared<Identity>();
        node.inputs = inputs;
    }
    if (joined_loops.empty()) return;
    graph.sort_nodes();
    graph.remove_unused_nodes();
}

}  // namespace keel
