#include "keel/model.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/view.hpp"
#include "ops/matmul/matmul.hpp"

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

/// What a variable holds has a node in the graph, and none in the model.
bool is_variable(const Graph& graph, const Node& node) {
    return !node.operation && !node.outputs.empty() &&
           std::ranges::count(graph.variables, node.outputs[0], &Variable::value) != 0;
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
    for (std::size_t index = 0; index < graph_->nodes.size(); ++index) {
        if (!is_variable(*graph_, graph_->nodes[index])) nodes.push_back({graph_, index});
    }
    return nodes;
}

ModelNode Model::get_node(const std::string& name) const {
    const auto node = std::ranges::find_if(
        graph_->nodes, [&](const Node& each) { return each.name == name && !is_variable(*graph_, each); });
    if (node != graph_->nodes.end()) return {graph_, static_cast<std::size_t>(node - graph_->nodes.begin())};
    if (std::ranges::count(graph_->variables, name, &Variable::name) != 0)
        refuse("{}: '{}' is a variable and no node: name its ReadValue, or query the state", graph_->path, name);
    refuse("{}: the model has no node '{}'", graph_->path, name);
}

std::size_t Model::add_output(const std::string& node, std::size_t port) {
    const Node& producer = graph_->nodes[get_node(node).index_];
    if (port >= producer.outputs.size()) refuse("{}: {} has no output {}", graph_->path, describe(producer), port);
    const ValueId id = producer.outputs[port];
    const Value& value = graph_->values[id];
    if (is_weight_only(value.type))
        refuse("{}: {}: an output cannot have type {}", graph_->path, describe(producer), to_string(value.type));

    std::vector<GraphPort>& outputs = graph_->outputs;
    const bool is_taken = std::ranges::any_of(outputs, [&](const GraphPort& other) {
        return other.value != id && std::ranges::count(other.port.names, node) != 0;
    });
    const std::string name = is_taken ? fmt::format("{}.{}", node, port) : node;
    const auto index = static_cast<std::size_t>(std::ranges::find(outputs, id, &GraphPort::value) - outputs.begin());
    if (index == outputs.size()) outputs.push_back({{name, {}, value.type, value.known_shape}, id});
    append_unique(outputs[index].port.names, {name});
    return index;
}

void Model::reshape(const std::map<std::string, PartialShape>& shapes) {
    Graph& graph = *graph_;
    if (graph.weights_file) graph.weights_file->check_unchanged();
    std::vector<GraphPort> inputs = graph.inputs;
    for (const auto& entry : shapes) {
        GraphPort& input = inputs[input_named(graph, entry.first)];
        in_context([&] { return fmt::format("{}: input '{}'", graph.path, entry.first); },
                   [&] { set_bounds(input, entry.second); });
    }
    graph = in_context([&] { return graph.path; }, [&] { return graph.with_inputs(std::move(inputs)); });
}

}  // namespace keel
