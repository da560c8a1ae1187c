#include "graph/known_sizes.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "ops/concat/concat.hpp"
#include "ops/gather/movement.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/view/views.hpp"

namespace keel {
namespace {

constexpr std::int64_t longest_list = 16;

bool is_short_list(const Value& value) {
    return is_integer(value.type) && value.known_shape && value.rank() <= 1 && is_static(value.shape()) &&
           element_count(value.shape()) <= longest_list;
}

Shape positive_or_dynamic(Shape sizes) {
    std::ranges::replace_if(sizes, [](std::int64_t size) { return size <= 0; }, dynamic_dim);
    return sizes;
}

Shape sizes_in(Graph& graph, ValueId list) {
    if (graph.producer(list).is_constant) return positive_or_dynamic(graph.fold(list).integers());
    Shape sizes = graph.values[list].known_sizes;
    sizes.resize(element_count(graph.values[list].shape()), dynamic_dim);
    return sizes;
}

Shape gathered(const Shape& sizes, const Shape& indices) {
    Shape chosen;
    for (std::int64_t index : indices) {
        if (index < 0) index += std::ssize(sizes);
        chosen.push_back(index >= 0 && index < std::ssize(sizes) ? sizes[index] : dynamic_dim);
    }
    return chosen;
}

Shape sizes_of_output(Graph& graph, const Node& node, const Value& output) {
    if (node.inputs.empty() || !is_short_list(output)) return {};
    const auto is_constant = [&](ValueId input) { return graph.producer(input).is_constant; };
    if (node.as<ShapeOf>() != nullptr) return positive_or_dynamic(graph.values[node.inputs[0]].shape());
    if (std::ranges::all_of(node.inputs, is_constant) ||
        !std::ranges::all_of(node.inputs, [&](ValueId input) { return is_short_list(graph.values[input]); }))
        return {};
    if (node.as<Reshaping>() != nullptr) return sizes_in(graph, node.inputs[0]);
    if (node.as<Gather>() != nullptr && is_constant(node.inputs[1]))
        return gathered(sizes_in(graph, node.inputs[0]), graph.fold(node.inputs[1]).integers());
    if (node.as<Concat>() == nullptr) return {};
    Shape sizes;
    for (const ValueId part : node.inputs) std::ranges::copy(sizes_in(graph, part), std::back_inserter(sizes));
    return sizes;
}

}  // namespace

void find_known_sizes(Graph& graph, const Node& node, Value& output) {
    const Shape& sizes = output.known_sizes = sizes_of_output(graph, node, output);
    if (!sizes.empty() && is_static(sizes))
        output.tensor = TensorRef::from_integers(output.type, output.shape(), sizes);
}

}  // namespace keel
