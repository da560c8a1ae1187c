// A recurrence reads its states where the host keeps them, and not from a gathered copy.
#include "ops/alias/aliases.hpp"
#include "ops/recurrence/recurrence.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// Whether each sequence's state is the whole of its own row of `rows` [1, 1, B, length].
bool takes_whole_rows(const TensorView& states, const Shape& rows) {
    const TensorView own = states.without_axis(0);
    return rows.size() == 4 && rows[0] == 1 && rows[1] == 1 && states.sizes[0] == rows[2] && states.offset == 0 &&
           (rows[2] == 1 || states.strides[0] == rows[3]) && own.count() == rows[3] &&
           (own.is_dense() || own.with_last_axes_swapped().is_dense());
}

/// Whether a node is a Store after `reader`, and has `value` only so as to wait for it.
bool only_waits(const Graph& graph, NodeId id, NodeId reader, ValueId value) {
    if (id == Graph::model_output || id < reader) return false;
    const Node& node = graph.nodes[id];
    return node.as<Store>() != nullptr && node.inputs[0] != value && node.inputs[1] != value;
}

void take_in_gather(Graph& graph, const Readers& readers, NodeId id) {
    const ValueId states = graph.nodes[id].inputs[RecurrenceInput::states];
    const auto* alias = graph.producer(states).as<Alias>();
    if (alias == nullptr || readers[states].size() != 1 || std::ranges::count(graph.nodes[id].inputs, states) != 1)
        return;
    const ValueId rows = graph.producer(states).inputs[0];
    const Node& gather = graph.producer(rows);
    if (gather.as<TakeRows>() == nullptr || gather.uses_fallback != graph.nodes[id].uses_fallback ||
        !takes_whole_rows(alias->view, graph.values[rows].shape()))
        return;
    const ValueId table = gather.inputs[0];
    const ValueId slots = gather.inputs[1];
    const auto is_unaffected = [&](NodeId other) {
        return other == graph.producers[states] || only_waits(graph, other, id, rows);
    };
    if (graph.values[table].type != ElementType::f32 || graph.values[slots].type != ElementType::u32 ||
        !std::ranges::all_of(readers[rows], is_unaffected))
        return;

    Node& node = graph.nodes[id];
    // What overwrites the table must now wait for the recurrence.
    for (const NodeId other : readers[rows]) {
        if (other != graph.producers[states]) std::ranges::replace(graph.nodes[other].inputs, rows, node.outputs[0]);
    }
    Node& seen = graph.producer(states);
    TensorView& view = edit<Alias>(seen).view;
    view.sizes[0] = known_size(graph, table, 1);
    view.strides[0] = known_size(graph, table, 0);
    graph.values[states].known_shape = view.sizes;
    seen.inputs = {table};
    node.absorb_origins(gather);
    node.inputs.push_back(slots);
    edit<Recurrence>(node).params.has_slots = true;
}

}  // namespace

void fuse_state_gathers(Graph& graph) {
    const Readers readers = graph.readers();
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        const auto* recurrence = graph.nodes[id].as<Recurrence>();
        if (recurrence != nullptr && !recurrence->params.has_slots) take_in_gather(graph, readers, id);
    }
    graph.remove_unused_nodes();
}

}  // namespace keel
