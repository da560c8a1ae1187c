// A classifier reads one token of its last layer, whose products and norms then need only that row.
#include <limits>
#include <set>
#include <utility>

#include "ops/gather/gather.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/norm/norm.hpp"
#include "ops/slice/slices.hpp"
#include "passes/passes.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

/// The first or the last place along an axis. Those two are the same place of an operand that is broadcast.
struct Row {
    std::size_t inner_axis = 0;
    std::int64_t index = 0;
};

std::optional<Row> row_read_by(const Graph& graph, const Node& node) {
    if (node.as<Gather>() == nullptr) return std::nullopt;
    const Values inputs = gather_inputs(node, graph.values);
    const std::size_t rank = known_rank(graph, node.inputs[0]);
    if (rank == 0 || !inputs[1].has_data() || inputs[1].rank() != 0 || !inputs[2].has_data()) return std::nullopt;
    const Row row = {rank - 1 - normalise_axis(inputs[2].integer(), rank), inputs[1].integer()};
    return row.inner_axis > 0 && (row.index == 0 || row.index == -1) ? std::optional(row) : std::nullopt;
}

bool has_many_rows(const Graph& graph, ValueId value, const Row& row) {
    return row.inner_axis < known_rank(graph, value) && known_size(graph, value, row.inner_axis) != 1;
}

/// Whether each row of its output comes from the same row of its inputs.
bool works_by_rows(const Graph& graph, const Node& node, const Row& row) {
    const auto* matmul = node.as<MatMul>();
    const bool is_layer = matmul != nullptr && matmul->is_layer() && matmul->weights_batch.empty() &&
                          known_rank(graph, node.inputs[0]) == known_rank(graph, node.outputs[0]);
    if (!is_layer && node.as<Norm>() == nullptr && node.as<Elementwise>() == nullptr) return false;
    return has_many_rows(graph, node.outputs[0], row) && std::ranges::none_of(node.inputs, [&](ValueId input) {
               return graph.producer(input).is_constant && has_many_rows(graph, input, row);
           });
}

/// The nodes of which only this row reaches anything, from the last to the first.
std::vector<NodeId> nodes_before(const Graph& graph, NodeId gather, const Row& row, const Readers& readers) {
    std::vector<NodeId> found;
    std::set<NodeId> takers = {gather};
    std::set<NodeId> waiting = {graph.producers[graph.nodes[gather].inputs[0]]};
    while (!waiting.empty()) {
        const NodeId id = waiting.extract(std::prev(waiting.end())).value();
        const Node& node = graph.nodes[id];
        if (!works_by_rows(graph, node, row) ||
            !std::ranges::all_of(readers[node.outputs[0]], [&](NodeId reader) { return takers.contains(reader); }))
            continue;
        takers.insert(found.emplace_back(id));
        for (const ValueId input : node.inputs) waiting.insert(graph.producers[input]);
    }
    return found;
}

/// After its bounds come the values whose rows the model joins with this one's. Their lengths must still fit.
class RowSlice : public Slice {
public:
    explicit RowSlice(std::size_t inner_axis) : inner_axis_(inner_axis) {}

    bool reads_on_host(std::size_t input) const override { return input > 0 && input < own_inputs; }
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const auto rows_of = [&](const Value& value) { return Shape{value.shape()[value.rank() - 1 - inner_axis_]}; };
        Shape rows = rows_of(inputs[0]);
        for (const Value& other : std::span(inputs).subspan(own_inputs)) rows = broadcast_shapes(rows, rows_of(other));
        return Slice::output_shapes(inputs);
    }

private:
    static constexpr std::size_t own_inputs = 5;
    std::size_t inner_axis_;
};

/// A view, which keeps an empty axis empty.
ValueId add_slice(Graph& graph, ValueId value, const std::set<ValueId>& others, const Row& row, const Node& gather) {
    const std::int64_t stop = row.index == 0 ? 1 : std::numeric_limits<std::int64_t>::max();
    const auto axis = static_cast<std::int64_t>(known_rank(graph, value) - 1 - row.inner_axis);
    Node slice{.name = gather.name,
               .type = gather.type,
               .operation = std::make_shared<RowSlice>(row.inner_axis),
               .inputs = {value}};
    slice.absorb_origins(gather);
    for (const std::int64_t number : {row.index, stop, std::int64_t{1}, axis}) {
        slice.inputs.push_back(graph.add_constant({.name = gather.name, .type = "Const"},
                                                  TensorRef::from_integers(ElementType::i64, {1}, {number})));
    }
    slice.inputs.insert(slice.inputs.end(), others.begin(), others.end());
    return graph.nodes[graph.add_inferred(std::move(slice), 1)].outputs[0];
}

void keep_one_row(Graph& graph, const std::vector<NodeId>& nodes, const Row& row, const Node& gather) {
    std::set<ValueId> entering;
    for (const NodeId id : nodes) {
        entering.erase(graph.nodes[id].outputs[0]);
        for (const ValueId input : graph.nodes[id].inputs) {
            if (has_many_rows(graph, input, row)) entering.insert(input);
        }
    }
    std::map<ValueId, ValueId> rows;
    std::set<ValueId> unchecked = entering;
    for (const ValueId value : entering)
        rows[value] = add_slice(graph, value, std::exchange(unchecked, {}), row, gather);
    for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
        Node& node = graph.nodes[*id];
        for (ValueId& input : node.inputs) input = rows.contains(input) ? rows[input] : input;
        graph.values[node.outputs[0]].known_shape = node.operation->output_shapes(gather_inputs(node, graph.values))[0];
    }
}

}  // namespace

void drop_unread_rows(Graph& graph) {
    const Readers readers = graph.readers();
    const NodeId count = graph.nodes.size();
    for (NodeId id = 0; id < count; ++id) {
        const std::optional<Row> row = row_read_by(graph, graph.nodes[id]);
        if (!row) continue;
        const std::vector<NodeId> nodes = nodes_before(graph, id, *row, readers);
        if (std::ranges::any_of(nodes, [&](NodeId node) { return graph.nodes[node].as<MatMul>() != nullptr; }))
            keep_one_row(graph, nodes, *row, Node(graph.nodes[id]));
    }
    if (graph.nodes.size() > count) graph.sort_nodes();
}

}  // namespace keel
