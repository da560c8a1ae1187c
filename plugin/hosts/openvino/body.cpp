#include "hosts/openvino/body.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace keel::openvino {

using ov::op::v0::Parameter;
using ov::op::v0::Result;

void BodyBuilder::add(const std::shared_ptr<ov::Node>& node, const Contract& contract, std::shared_ptr<ov::Node> copy) {
    ov::OutputVector inputs;
    for (const Output& input : node->input_values()) {
        if (!has(input)) {
            const auto parameter = std::make_shared<Parameter>(input.get_element_type(), input.get_partial_shape());
            parameter->set_friendly_name(input.get_node()->get_friendly_name());
            copies_[input] = parameters_.emplace_back(parameter);
            sources.push_back(input);
        }
        inputs.push_back(copies_.at(input));
    }
    try {
        if (!copy) copy = node->clone_with_new_inputs(inputs);
    } catch (const ov::Exception& error) {
        refuse("OpenVINO cannot take node '{}' out of its model: {}", node->get_friendly_name(), error.what());
    }
    // A clone may fill the inputs that its node left out with constants of its own.
    for (const Output& input : copy->input_values()) {
        const std::shared_ptr<ov::Node> source = input.get_node_shared_ptr();
        if (std::ranges::count(inputs, input) == 0 && std::ranges::count(nodes_, source) == 0) nodes_.push_back(source);
    }
    copy->set_friendly_name(node->get_friendly_name());
    set_marks(*copy, contract);
    for (const Output& output : node->outputs()) copies_[output] = copy->output(output.get_index());
    nodes_.push_back(std::move(copy));
}

Body BodyBuilder::finish(const std::vector<Output>& outputs) const {
    ov::ResultVector results;
    for (const Output& output : outputs) results.push_back(std::make_shared<Result>(copies_.at(output)));
    return {std::make_shared<ov::Model>(results, parameters_, "body"), nodes_};
}

Body body_of(std::shared_ptr<ov::Model> model) {
    ov::NodeVector nodes = model->get_ordered_ops();
    std::erase_if(nodes, [](const auto& node) { return ov::is_type<Parameter>(node) || ov::is_type<Result>(node); });
    return {std::move(model), std::move(nodes)};
}

Graph translate(const Body& body, std::string name, bool any_shapes) {
    Translator translator(std::move(name));
    for (const auto& parameter : body.model->get_parameters())
        translator.add_input(parameter, any_shapes ? ov::PartialShape::dynamic() : parameter->get_partial_shape());
    for (const auto& node : body.nodes) translator.add_node(node);
    for (const auto& result : body.model->get_results()) translator.add_output(result->input_value(0));
    return std::move(translator.graph);
}

}  // namespace keel::openvino
