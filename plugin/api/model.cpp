#include "keel/model.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/view.hpp"
#include "graph/ops/matmul.hpp"

namespace keel {
namespace {

template <typename Field>
bool set_if(bool allowed, Field& field, Field value) {
    if (allowed) field = value;
    return allowed;
}

bool sums_products(const Node& node) {
    return node.operation && node.operation->sums_products();
}

void set_bounds(GraphPort& input, const PartialShape& dimensions) {
    Shape shape;
    for (const auto [least, most] : dimensions) {
        if (least < 0 || most < least) refuse("axis {} cannot have sizes from {} to {}", shape.size(), least, most);
        shape.push_back(least == most ? least : dynamic_dim);
    }
    if (is_static(shape)) element_count(shape);
    input.port.shape = shape;
    input.port.bounds = dimensions;
}

/// Whether what the graph has worked out from an input's shape holds for all that its port now takes.
bool still_holds(const Graph& graph, const GraphPort& input) {
    const auto& known = graph.values[input.value].known_shape;
    return !known || std::ranges::equal(*known, *input.port.shape, [](std::int64_t was, std::int64_t is) {
        return was == dynamic_dim || was == is;
    });
}

/// Each value as it would be known had the model been read with the shapes of these ports.
Values infer_again(const Graph& graph, const std::vector<GraphPort>& inputs) {
    Values known = graph.values;
    for (const GraphPort& input : inputs) known[input.value].known_shape = input.port.shape;
    Graph again;
    for (const Node& node : graph.nodes) {
        Node copy = node;
        copy.outputs.clear();
        if (node.operation && !node.is_constant) {
            in_context([&] { return describe(node); },
                       [&] { again.add_inferred(std::move(copy), node.outputs.size()); });
        } else {
            Values results;
            for (const ValueId output : node.outputs) results.push_back(known[output]);
            again.add(std::move(copy), results);
        }
    }
    return std::move(again.values);
}

}  // namespace

const std::string& ModelNode::get_name() const {
    return graph_->nodes[index_].name;
}
const std::string& ModelNode::get_type_name() const {
    return graph_->nodes[index_].type;
}
Contract ModelNode::get_contract() const {
    return graph_->nodes[index_].stated;
}

bool ModelNode::set_acc(Precision precision) {
    Node& node = graph_->nodes[index_];
    return set_if(sums_products(node) && is_float_rank(precision), node.stated.acc, precision);
}

bool ModelNode::set_src(Precision precision, int index) {
    Node& node = graph_->nodes[index_];
    return set_if(node.as<MatMul>() != nullptr && index == 1 && is_rank(precision), node.stated.src, precision);
}

bool ModelNode::set_store(Precision precision) {
    Node& node = graph_->nodes[index_];
    const bool makes_floats = node.operation && is_float(graph_->values[node.outputs[0]].type);
    return set_if(makes_floats && is_float_rank(precision), node.stated.store, precision);
}

bool ModelNode::set_scale_order(ScaleOrder order) {
    Node& node = graph_->nodes[index_];
    return set_if(node.as<MatMul>() != nullptr && order >= ScaleOrder::f32 && order <= ScaleOrder::product,
                  node.stated.scale_order, order);
}

std::vector<Port> Model::inputs() const {
    return public_ports(graph_->inputs);
}
std::vector<Port> Model::outputs() const {
    return public_ports(graph_->outputs);
}

std::vector<ModelNode> Model::get_ops() const {
    std::vector<ModelNode> nodes;
    for (std::size_t index = 0; index < graph_->nodes.size(); ++index) nodes.push_back({graph_, index});
    return nodes;
}

ModelNode Model::get_node(const std::string& name) const {
    const auto node = std::ranges::find(graph_->nodes, name, &Node::name);
    if (node == graph_->nodes.end()) refuse("{}: the model has no node '{}'", graph_->path, name);
    return {graph_, static_cast<std::size_t>(node - graph_->nodes.begin())};
}

void Model::add_output(const std::string& node, std::size_t port) {
    const Node& producer = graph_->nodes[get_node(node).index_];
    if (port >= producer.outputs.size()) refuse("{}: {} has no output {}", graph_->path, describe(producer), port);
    const Value& value = graph_->values[producer.outputs[port]];
    if (is_weight_only(value.type))
        refuse("{}: {}: an output cannot have type {}", graph_->path, describe(producer), to_string(value.type));
    graph_->outputs.push_back({{node, {node}, value.type, value.known_shape}, producer.outputs[port]});
}

void Model::reshape(const std::map<std::string, PartialShape>& shapes) {
    Graph& graph = *graph_;
    const auto folded =
        std::ranges::find_if(graph.nodes, [](const Node& node) { return node.type == "ShapeOf" && !node.operation; });
    std::vector<GraphPort> inputs = graph.inputs;
    bool only_narrows = true;
    for (const auto& entry : shapes) {
        GraphPort& input = inputs[input_named(graph, entry.first)];
        in_context(
            [&] { return fmt::format("{}: input '{}'", graph.path, entry.first); },
            [&] {
                set_bounds(input, entry.second);
                if (still_holds(graph, input)) return;
                only_narrows = false;
                if (folded == graph.nodes.end()) return;
                refuse(
                    "its shape {} cannot become {}, since {} was made a constant: save the model with dynamic shapes",
                    shape_text(*graph.values[input.value].known_shape), shape_text(*input.port.shape),
                    describe(*folded));
            });
    }
    const Values values = in_context([&] { return graph.path; }, [&] { return infer_again(graph, inputs); });
    graph.inputs = std::move(inputs);
    for (GraphPort& output : graph.outputs) output.port.shape = values[output.value].known_shape;
    // Narrower ports leave the graph as general as it was, so that a later call can widen them again.
    if (only_narrows) return;
    for (ValueId id = 0; id < values.size(); ++id) graph.values[id].known_shape = values[id].known_shape;
}

}  // namespace keel
