// x * (1 + erf(x / sqrt(2))) / 2, which is how exporters write GELU for the opsets that have no op for it.
#include <numbers>

#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// A product of three factors, of which one is a half.
struct HalfProduct {
    ValueId first = 0;
    ValueId second = 0;
    const Node* inner = nullptr;
};

std::optional<HalfProduct> match_half_product(Graph& graph, const Node& node) {
    if (const auto outer = match_scale(graph, node); outer && outer->scalar == 0.5F) {
        const Node& inner = graph.producer(outer->tensor);
        if (applies(inner, ScalarOp::multiply)) return HalfProduct{inner.inputs[0], inner.inputs[1], &inner};
    }
    for (std::size_t side = 0; side < 2 && applies(node, ScalarOp::multiply); ++side) {
        const Node& inner = graph.producer(node.inputs[side]);
        if (const auto half = match_scale(graph, inner); half && half->scalar == 0.5F)
            return HalfProduct{half->tensor, node.inputs[1 - side], &inner};
    }
    return std::nullopt;
}

/// The nodes of 1 + erf(x / sqrt(2)), if `value` is that.
std::vector<const Node*> match_shifted_erf(Graph& graph, ValueId value, ValueId x) {
    // Two ways of rounding the constant to f32 differ by less.
    constexpr float tolerance = 2e-7F;
    const Node& sum = graph.producer(value);
    const auto shifted = match_with_scalar(graph, sum, ScalarOp::add);
    if (!shifted || shifted->scalar != 1) return {};
    const Node& erf = graph.producer(shifted->tensor);
    if (!applies(erf, ScalarOp::erf)) return {};
    const Node& scaling = graph.producer(erf.inputs[0]);
    const auto scaled = match_scale(graph, scaling);
    const bool matches =
        scaled && scaled->tensor == x && std::abs(scaled->scalar * std::numbers::sqrt2_v<float> - 1) < tolerance;
    return matches ? std::vector{&sum, &erf, &scaling} : std::vector<const Node*>{};
}

void recognise_gelu_at(Graph& graph, const Readers& readers, Node& node) {
    const auto product = match_half_product(graph, node);
    if (!product) return;
    for (const auto& [x, other] : {std::pair(product->first, product->second), {product->second, product->first}}) {
        std::vector<const Node*> parts = match_shifted_erf(graph, other, x);
        if (parts.empty()) continue;
        parts.push_back(product->inner);
        if (precede_a_store(graph, readers, parts)) return;
        absorb(graph, node, Node(node));
        for (const Node* part : parts) absorb(graph, node, *part);
        node.operation = std::make_shared<Elementwise>(ScalarOp::gelu_erf, graph.values[x].type, 1);
        node.inputs = {x};
        return;
    }
}

}  // namespace

void recognise_gelus(Graph& graph) {
    const Readers readers = graph.readers();
    for (Node& node : graph.nodes) {
        if (node.as<Elementwise>() != nullptr && is_float(graph.values[node.outputs[0]].type))
            recognise_gelu_at(graph, readers, node);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
