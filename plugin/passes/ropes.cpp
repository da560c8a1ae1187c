// x * cos + turned(x) * sin, where `turned` is made of slices of x.
#include "keel/error.hpp"
#include "ops/concat/concat.hpp"
#include "ops/rope/rope.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"
#include "passes/chains.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

class RopeMatch {
public:
    RopeMatch(Graph& graph, ValueId x) : graph_(graph), x_(x), length_(known_size(graph, x, 0)) {}

    Pairing match(ValueId turned) {
        if (length_ <= 0 || length_ % 2 != 0) return Pairing::none;
        const Node& node = through(turned);
        if (joins_two(node) && is_negated_slice(node.inputs[0], length_ / 2, 1) && is_slice(node.inputs[1], 0, 1))
            return Pairing::halves;
        return stacks_neighbours(node) ? Pairing::neighbours : Pairing::none;
    }

    std::vector<const Node*> parts;

private:
    const Node& through(ValueId value) { return *parts.emplace_back(&graph_.producer(value)); }

    bool joins_two(const Node& node) const {
        return node.as<Concat>() != nullptr && node.inputs.size() == 2 &&
               node.as<Concat>()->joins_on(0, known_rank(graph_, node.outputs[0]));
    }

    /// Half of the last axis of x. The view is followed with each size that is not known as huge.
    bool is_slice(ValueId value, std::int64_t start, std::int64_t step) {
        constexpr std::int64_t huge = std::int64_t{1} << 40;
        const Node& node = through(value);
        const auto is_known = [&](ValueId input) { return graph_.values[input].has_data(); };
        if (node.as<ViewOperation>() == nullptr || !node.as<ViewOperation>()->takes_parts() || node.inputs[0] != x_ ||
            !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_known))
            return false;
        TensorView whole = {.sizes = graph_.values[x_].shape()};
        for (std::size_t axis = 0; axis < whole.sizes.size(); ++axis) {
            if (whole.sizes[axis] == dynamic_dim) whole.sizes[axis] = huge;
            whole.strides.push_back(std::ssize(whole.sizes) - static_cast<std::int64_t>(axis));
        }
        try {
            return follow_view(graph_, value, whole) == whole.sliced(whole.rank() - 1, start, length_ / 2, step);
        } catch (const InputError&) {
            // A split of an axis that is not known need not fit the huge size.
            return false;
        }
    }

    bool is_negated_slice(ValueId value, std::int64_t start, std::int64_t step) {
        const Node& node = through(value);
        const auto product = match_with_scalar(graph_, node, ScalarOp::multiply);
        if (product && product->scalar == -1) return is_slice(product->tensor, start, step);
        return applies(node, ScalarOp::negate) && is_slice(node.inputs[0], start, step);
    }

    bool has_rows_of_x(ValueId value, const Shape& row) const {
        const Shape& own = graph_.values[x_].shape();
        const auto& shape = graph_.values[value].known_shape;
        return shape && shapes_agree(*shape, joined({sizes_between(own, 0, own.size() - 1), row}));
    }

    /// A size that is fixed where that of x is open need not be the same, and the sum would broadcast the two.
    bool fixes_a_size(ValueId value) const {
        return !std::ranges::equal(
            graph_.values[x_].shape(), graph_.values[value].shape(),
            [](std::int64_t own, std::int64_t size) { return own == size || size == dynamic_dim; });
    }

    /// What an Unsqueeze gave a last axis of 1.
    std::optional<ValueId> unstacked(ValueId value) {
        const Node& node = through(value);
        const bool matches = node.as<Reshaping>() != nullptr && has_rows_of_x(value, {length_ / 2, 1});
        return matches ? std::optional(node.inputs[0]) : std::nullopt;
    }

    /// stack(-x[1::2], x[::2]), flattened.
    bool stacks_neighbours(const Node& flattening) {
        if (flattening.as<Reshaping>() == nullptr || !has_rows_of_x(flattening.outputs[0], {length_}) ||
            fixes_a_size(flattening.outputs[0]))
            return false;
        const Node& stack = through(flattening.inputs[0]);
        if (!joins_two(stack)) return false;
        const auto odd = unstacked(stack.inputs[0]);
        const auto even = unstacked(stack.inputs[1]);
        return odd && even && is_negated_slice(*odd, 1, 2) && is_slice(*even, 0, 2);
    }

    Graph& graph_;
    ValueId x_;
    std::int64_t length_;
};

void recognise_rope_at(Graph& graph, const Readers& readers, Node& sum) {
    for (std::size_t form = 0; form < 8; ++form) {
        const Node& straight = graph.producer(sum.inputs[form & 1]);
        const Node& turned = graph.producer(sum.inputs[1 - (form & 1)]);
        if (!applies(straight, ScalarOp::multiply) || !applies(turned, ScalarOp::multiply)) return;
        const std::size_t x_side = (form >> 1) & 1;
        const std::size_t turned_side = form >> 2;
        RopeMatch match(graph, straight.inputs[x_side]);
        const Pairing pairing = match.match(turned.inputs[turned_side]);
        match.parts.insert(match.parts.end(), {&straight, &turned});
        if (pairing == Pairing::none || precede_a_store(graph, readers, match.parts)) continue;
        for (const Node* part : match.parts) absorb(graph, sum, *part);
        sum.inputs = {straight.inputs[x_side], straight.inputs[1 - x_side], turned.inputs[1 - turned_side]};
        sum.operation = std::make_shared<Rope>(pairing);
        return;
    }
}

}  // namespace

void recognise_ropes(Graph& graph) {
    const Readers readers = graph.readers();
    for (Node& node : graph.nodes) {
        if (applies(node, ScalarOp::add) && is_float(graph.values[node.outputs[0]].type))
            recognise_rope_at(graph, readers, node);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
