#include "hosts/openvino/definition.hpp"

#include <openvino/op/op.hpp>

#include <algorithm>

#include "base/errors.hpp"

namespace keel::openvino {
namespace {

using ov::op::v0::Parameter;
using Shapes = std::vector<ov::PartialShape>;

ov::DiscreteTypeInfo op_type_named(const char* name) {
    ov::DiscreteTypeInfo type(name, "keel", &ov::op::Op::get_type_info_static());
    // The first call stores the hash, which threads would race to do.
    type.hash();
    return type;
}

/// Runs the layer's own shape inference on the op's input shapes.
Shapes shapes_as(const ov::Node& layer, const ov::Node& op) {
    ov::OutputVector inputs;
    for (std::size_t i = 0; i < layer.get_input_size(); ++i) {
        const ov::Node& source = ov::is_type<Parameter>(layer.get_input_node_ptr(i)) ? op : layer;
        inputs.push_back(
            std::make_shared<Parameter>(layer.get_input_element_type(i), source.get_input_partial_shape(i)));
    }
    return {layer.clone_with_new_inputs(inputs)->get_output_partial_shape(0)};
}

/// A region keeps the output shapes that it was compiled with. They hold only for inputs that fit its parameters.
void require_shapes(const ov::ParameterVector& parameters, const ov::Node& op) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        const ov::PartialShape& compiled = parameters[i]->get_partial_shape();
        if (op.get_input_partial_shape(i).compatible(compiled)) continue;
        refuse("a region of Keel's was compiled for shape {}, and is given {}: reshape the model before the offload",
               compiled.to_string(), op.get_input_partial_shape(i).to_string());
    }
}

}  // namespace

const OpTypes& op_types() {
    static const OpTypes types = {op_type_named("KeelMatMul"), op_type_named("KeelSoftmax"),
                                  op_type_named("KeelAttention"), op_type_named("KeelRegion")};
    return types;
}

Definition::Definition(std::shared_ptr<Engine> engine, const ov::DiscreteTypeInfo& op_type, const Body& body,
                       Graph graph)
    : type(op_type), id(++engine->ops_made), engine_(std::move(engine)), graph_(std::move(graph)) {
    for (const GraphPort& input : graph_.inputs) input_types.push_back(input.port.type);
    record.body = body.model;
    for (const auto& node : body.nodes) {
        const Contract marks = marks_of(*node);
        if (marks == Contract()) continue;
        Contract& of_name = record.contracts[node->get_friendly_name()];
        of_name = combine(of_name, marks);
    }
}

// The graph takes inputs of any shape, since the model may yet be reshaped.
Definition::Definition(std::shared_ptr<Engine> engine, const ov::DiscreteTypeInfo& op_type, const Body& body)
    : Definition(std::move(engine), op_type, body, translate(body, op_type.name, true)) {
    if (body.nodes.empty() || graph_.outputs.size() != 1) refuse("its body is not that of one layer");
    const std::shared_ptr<ov::Node> layer = body.nodes.back();
    const ov::OutputVector inputs = layer->input_values();
    input_count = inputs.size();
    for (const auto& parameter : body.model->get_parameters()) {
        fed_by.push_back(static_cast<std::size_t>(std::ranges::find(inputs, parameter->output(0)) - inputs.begin()));
        if (fed_by.back() == input_count) refuse("its body has an input that its layer does not read");
    }
    if (fed_by.empty()) refuse("its body has no input");
    typed_by = {0};
    output_shapes = [layer](const ov::Node& op) { return shapes_as(*layer, op); };
}

Definition::Definition(std::shared_ptr<Engine> engine, const std::string& name, const Body& body, Shapes shapes)
    : Definition(std::move(engine), op_types().region, body, translate(body, name, false)) {
    if (shapes.size() != graph_.outputs.size())
        refuse("it has {} output shapes, and its body {} outputs", shapes.size(), graph_.outputs.size());
    input_count = graph_.inputs.size() + graph_.outputs.size();
    for (std::size_t i = 0; i < input_count; ++i) (i < graph_.inputs.size() ? fed_by : typed_by).push_back(i);
    record.output_shapes = std::move(shapes);
    record.properties = engine_->model_properties();
    record.engine = engine_->key;
    output_shapes = [this](const ov::Node& op) {
        require_shapes(record.body->get_parameters(), op);
        return record.output_shapes;
    };
}

Program& Definition::program(const std::string& name, const Contract& marks) {
    const std::lock_guard lock(mutex_);
    for (const Compiled& known : compiled_) {
        if (!is_one_layer() || (known.name == name && known.marks == marks)) return *known.program;
    }
    Graph graph = graph_;
    if (is_one_layer()) {
        Node& layer = graph.nodes.back();
        layer.origins = {layer.name = name};
        layer.stated = marks;
        engine_->checks_names = true;
    }
    compiled_.push_back({name, marks, std::make_unique<Program>(engine_, std::move(graph))});
    if (!is_one_layer()) graph_ = Graph();
    return *compiled_.back().program;
}

}  // namespace keel::openvino
