// softmax(x * scale + mask), as one node.
#include "ops/softmax/softmax.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {

void recognise_softmaxes(Graph& graph) {
    const auto readers = graph.readers();
    const auto scale_of = [&](ValueId value) {
        return readers[value].size() == 1 ? match_scale(graph, graph.producer(value)) : std::nullopt;
    };
    for (Node& node : graph.nodes) {
        if (node.as<Softmax>() == nullptr || node.as<Softmax>()->params != SoftmaxParams{}) continue;
        auto softmax = std::make_shared<Softmax>(*node.as<Softmax>());
        const Node& sum = graph.producer(node.inputs[0]);
        if (readers[node.inputs[0]].size() == 1 && applies(sum, ScalarOp::add) && sum.inputs[0] != sum.inputs[1]) {
            node.inputs = sum.inputs;
            if (!scale_of(node.inputs[0]) && scale_of(node.inputs[1])) std::swap(node.inputs[0], node.inputs[1]);
            softmax->params.has_mask = true;
            absorb(graph, node, sum);
        }
        if (const auto scaled = scale_of(node.inputs[0])) {
            absorb(graph, node, graph.producer(node.inputs[0]));
            node.inputs[0] = scaled->tensor;
            softmax->params.scale = scaled->scalar;
        }
        node.operation = softmax;
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
