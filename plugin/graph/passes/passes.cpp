#include "graph/passes/passes.hpp"

#include <algorithm>

#include "graph/ops/attention.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/views.hpp"
#include "graph/passes/patterns.hpp"

namespace keel {

namespace {

// A rotation is several nodes, each of which must round under KEEL_NARROWEST, as a norm before a matmul must.
bool fuses_across_stores(const PassSettings& settings) {
    return settings.fusion && !settings.precision.narrowest && !settings.precision.audited;
}

void recognise_forms(Graph& graph, const PassSettings& settings) {
    spread_constant_contracts(graph);
    find_weights(graph);
    fold_constants(graph);
    drop_unused_indices(graph);
    recognise_norms(graph);
    recognise_softmaxes(graph);
    if (fuses_across_stores(settings)) recognise_ropes(graph);
    if (settings.fusion) recognise_attention(graph);
    simplify_attention(graph);
    find_caches(graph, settings.cache_type);
}

}  // namespace

void run_passes(Graph& graph, const PassSettings& settings) {
    if (!settings.writes_in_place) recognise_forms(graph, settings);
    assign_precision(graph, settings.precision);
    simplify_expressions(graph);
    if (!settings.fusion || settings.precision.audited) return;
    // A mask is computed again by each of its readers, which a Store cannot be ordered against.
    if (!settings.writes_in_place) fuse_masks(graph);
    fuse_expressions(graph);
    if (fuses_across_stores(settings) && settings.joins_matmuls) join_matmuls(graph);
    choose_layouts(graph);
}

void fold_constants(Graph& graph) {
    const auto readers = graph.readers();
    const auto is_computed = [&](NodeId reader) {
        return reader == Graph::model_output || !graph.nodes[reader].is_constant;
    };
    std::vector<ValueId> folded;
    for (ValueId value = 0; value < graph.values.size(); ++value) {
        if (graph.producer(value).is_constant && std::ranges::any_of(readers[value], is_computed))
            graph.fold(folded.emplace_back(value));
    }
    // From the last, so that each ancestor still stands only for itself.
    for (auto value = folded.rbegin(); value != folded.rend(); ++value)
        graph.absorb_ancestors(graph.producer(*value), *value);
    for (Node& node : graph.nodes) {
        if (!node.is_constant) continue;
        node.inputs.clear();
        node.operation = nullptr;
    }
    graph.remove_unused_nodes();
}

void choose_layouts(Graph& graph) {
    const auto readers = graph.readers();
    for (const Node& node : graph.nodes) {
        if (node.as<Transpose>() == nullptr || readers[node.inputs[0]].size() != 1) continue;
        Node& producer = graph.producer(node.inputs[0]);
        const Values inputs = gather_inputs(node, graph.values);
        if (!inputs[0].known_shape || !inputs[1].has_data()) continue;
        const Shape order = Transpose::order(inputs);
        if (order.empty() || order.back() + 1 != std::ssize(order)) continue;
        if (producer.as<Attention>() != nullptr) edit<Attention>(producer).output_order = order;
        if (producer.as<MatMul>() != nullptr && !producer.as<MatMul>()->weights)
            edit<MatMul>(producer).output_order = order;
    }
}

}  // namespace keel
