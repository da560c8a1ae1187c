#include "keel/model.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/view.hpp"
#include "ops/matmul/matmul.hpp"

namespace keel {
namespace {

/// The model's nodes are those of the graph, unless its front end made several of one.
std::size_t count_written(const Graph& graph) {
    return graph.written.empty() ? graph.nodes.size() : graph.written.size();
}

WrittenNode written(const Graph& graph, std::size_t index) {
    return graph.written.empty() ? WrittenNode{index, index + 1, graph.nodes[index].outputs} : graph.written[index];
}

const Node& named_part(const Graph& graph, std::size_t index) {
    return graph.nodes[graph.written.empty() ? index : graph.written[index].end - 1];
}

std::span<Node> parts_of(Graph& graph, std::size_t index) {
    const WrittenNode whole = written(graph, index);
    return std::span(graph.nodes).subspan(whole.first, whole.end - whole.first);
}

/// On all parts of a node, where any of them allows it.
template <typename Field>
bool set_if(std::span<Node> parts, const std::function<bool(const Node&)>& allows, Field Contract::* field,
            Field value) {
    if (std::ranges::none_of(parts, allows)) return false;
    for (Node& part : parts) part.stated.*field = value;
    return true;
}

bool is_matmul_node(const Node& node) {
    return node.as<MatMul>() != nullptr;
}

/// The graph for other inputs, with the contracts that were set and the outputs that were added.
Graph translated_again(Graph& graph, const std::vector<GraphPort>& inputs) {
    Graph again = graph.translate_again(inputs);
    again.path = graph.path;
    again.mapped_files = graph.mapped_files;
    again.translate_again = graph.translate_again;
    std::map<ValueId, ValueId> moved;
    for (std::size_t index = 0; index < graph.written.size(); ++index) {
        const Contract stated = named_part(graph, index).stated;
        if (stated != named_part(again, index).stated) {
            for (Node& part : parts_of(again, index)) part.stated = stated;
        }
        for (std::size_t port = 0; port < graph.written[index].outputs.size(); ++port)
            moved.emplace(graph.written[index].outputs[port], again.written[index].outputs[port]);
    }
    for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
        if (index == again.outputs.size()) again.outputs.push_back({{}, moved.at(graph.outputs[index].value)});
        again.outputs[index].port = graph.outputs[index].port;
        again.outputs[index].port.shape = again.values[again.outputs[index].value].known_shape;
    }
    return again;
}

bool has_products(const Node& node) {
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
    return named_part(*graph_, index_).name;
}
const std::string& ModelNode::get_type_name() const {
    return named_part(*graph_, index_).type;
}
Contract ModelNode::get_contract() const {
    return named_part(*graph_, index_).stated;
}

bool ModelNode::set_acc(Precision precision) {
    return is_float_rank(precision) && set_if(parts_of(*graph_, index_), has_products, &Contract::acc, precision);
}

bool ModelNode::set_src(Precision precision, int index) {
    return index == 1 && is_rank(precision) &&
           set_if(parts_of(*graph_, index_), is_matmul_node, &Contract::src, precision);
}

bool ModelNode::set_store(Precision precision) {
    const auto makes_floats = [&](const Node& node) {
        return node.operation && is_float(graph_->values[node.outputs[0]].type);
    };
    return is_float_rank(precision) && set_if(parts_of(*graph_, index_), makes_floats, &Contract::store, precision);
}

bool ModelNode::set_scale_order(ScaleOrder order) {
    return order >= ScaleOrder::f32 && order <= ScaleOrder::product &&
           set_if(parts_of(*graph_, index_), is_matmul_node, &Contract::scale_order, order);
}

std::vector<Port> Model::inputs() const {
    return public_ports(graph_->inputs);
}
std::vector<Port> Model::outputs() const {
    return public_ports(graph_->outputs);
}

std::vector<ModelNode> Model::get_ops() const {
    std::vector<ModelNode> nodes;
    for (std::size_t index = 0; index < count_written(*graph_); ++index) {
        if (!is_variable(*graph_, named_part(*graph_, index))) nodes.push_back({graph_, index});
    }
    return nodes;
}

ModelNode Model::get_node(const std::string& name) const {
    const std::size_t count = count_written(*graph_);
    for (std::size_t turn = 0; turn < count; ++turn) {
        // An ONNX node may have the name of an input or an initializer, which come before it.
        const std::size_t index = graph_->written.empty() ? turn : count - 1 - turn;
        const Node& node = named_part(*graph_, index);
        if (node.name == name && !is_variable(*graph_, node)) return {graph_, index};
    }
    if (std::ranges::count(graph_->variables, name, &Variable::name) != 0)
        refuse("{}: '{}' is a variable and no node: name its ReadValue, or query the state", graph_->path, name);
    refuse("{}: the model has no node '{}'", graph_->path, name);
}

std::size_t Model::add_output(const std::string& node, std::size_t port) {
    const std::size_t place = get_node(node).index_;
    const Node& producer = named_part(*graph_, place);
    const std::vector<ValueId> results = written(*graph_, place).outputs;
    if (port >= results.size()) refuse("{}: {} has no output {}", graph_->path, describe(producer), port);
    const ValueId id = results[port];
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
    for (const auto& file : graph.mapped_files) file->check_unchanged();
    std::vector<GraphPort> inputs = graph.inputs;
    for (const auto& entry : shapes) {
        GraphPort& input = inputs[input_named(graph, entry.first)];
        in_context([&] { return fmt::format("{}: input '{}'", graph.path, entry.first); },
                   [&] { set_bounds(input, entry.second); });
    }
    graph = in_context(
        [&] { return graph.path; },
        [&] { return graph.translate_again ? translated_again(graph, inputs) : graph.with_inputs(std::move(inputs)); });
}

}  // namespace keel
