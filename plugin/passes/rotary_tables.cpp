// Every layer of a decoder looks up the same rows of the same cos and sin.
#include "ops/rope/rotary_rows.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

void merge_lookups(Graph& graph) {
    std::map<std::pair<std::vector<ValueId>, Pairing>, const Node*> first;
    std::map<ValueId, ValueId> replaced;
    for (Node& node : graph.nodes) {
        for (ValueId& input : node.inputs) {
            if (const auto found = replaced.find(input); found != replaced.end()) input = found->second;
        }
        const auto* rows = node.as<RotaryRows>();
        if (rows == nullptr) continue;
        const Node& same = *first.try_emplace({node.inputs, rows->pairing}, &node).first->second;
        if (same.stated != node.stated || same.uses_fallback != node.uses_fallback) continue;
        for (std::size_t i = 0; i < node.outputs.size(); ++i) replaced[node.outputs[i]] = same.outputs[i];
    }
}

ValueId add_whole_rows(Graph& graph, const RotaryRows& rows, ValueId table) {
    const TensorRef halves = graph.values[table].tensor;
    const TensorView doubled = rows.doubled(halves.view);
    TensorRef whole = TensorRef::on_host(ElementType::f32, doubled.sizes);
    HostLowering().copy(halves.viewed(doubled), whole);
    whole.view = TensorView::dense(ElementType::f32, {halves.view.sizes[0], 2 * halves.view.sizes[1]});
    Node constant = graph.producer(table);
    constant.outputs.clear();
    graph.add(std::move(constant), {{ElementType::f32, whole.view.sizes, whole}});
    return graph.values.size() - 1;
}

}  // namespace

void share_rotary_tables(Graph& graph) {
    merge_lookups(graph);
    std::map<std::pair<ValueId, Pairing>, ValueId> whole;
    for (NodeId id = 0, count = graph.nodes.size(); id < count; ++id) {
        const auto* rows = graph.nodes[id].as<RotaryRows>();
        const auto is_known = [&](std::size_t input) { return graph.values[graph.nodes[id].inputs[input]].has_data(); };
        if (rows == nullptr || !is_known(0) || !is_known(1)) continue;
        for (std::size_t part = 0; part < 2; ++part) {
            const ValueId table = graph.nodes[id].inputs[part];
            const auto [entry, is_new] = whole.try_emplace({table, rows->pairing});
            if (is_new) entry->second = add_whole_rows(graph, *rows, table);
            graph.nodes[id].inputs[part] = entry->second;
        }
        edit<RotaryRows>(graph.nodes[id]).has_whole_rows = true;
    }
    if (!whole.empty()) graph.sort_nodes();
    graph.remove_unused_nodes();
}

}  // namespace keel
