#include "hosts/openvino/translator.hpp"

#include <fmt/format.h>
#include <openvino/op/constant.hpp>
#include <openvino/op/util/multi_subgraph_base.hpp>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/declined.hpp"
#include "frontends/openvino/layer.hpp"
#include "runtime/plan_file.hpp"

namespace keel::openvino {
namespace {

/// Writes attributes as the text that IR has for them.
class AttributeReader : public ov::AttributeVisitor {
public:
    explicit AttributeReader(std::map<std::string, std::string>& attributes) : attributes_(attributes) {}

    using ov::AttributeVisitor::on_adapter;
    void on_adapter(const std::string& name, ov::ValueAccessor<void>& /*value*/) override {
        refuse("Keel cannot read its attribute {}", name);
    }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::string>& value) override { one(name, value); }
    void on_adapter(const std::string& name, ov::ValueAccessor<bool>& value) override { one(name, value); }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::int64_t>& value) override { one(name, value); }
    void on_adapter(const std::string& name, ov::ValueAccessor<double>& value) override { one(name, value); }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::vector<std::int32_t>>& values) override {
        list(name, values);
    }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::vector<std::int64_t>>& values) override {
        list(name, values);
    }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::vector<std::uint64_t>>& values) override {
        list(name, values);
    }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::vector<float>>& values) override {
        list(name, values);
    }
    void on_adapter(const std::string& name, ov::ValueAccessor<std::vector<std::string>>& values) override {
        list(name, values);
    }

private:
    template <typename Accessor>
    void one(const std::string& name, Accessor& value) {
        attributes_[name] = fmt::format("{}", value.get());
    }

    template <typename Accessor>
    void list(const std::string& name, Accessor& values) {
        attributes_[name] = fmt::format("{}", fmt::join(values.get(), ","));
    }

    std::map<std::string, std::string>& attributes_;
};

Layer layer_of(ov::Node& node) {
    if (ov::is_type<ov::op::util::MultiSubGraphOp>(&node)) refuse("control flow stays with OpenVINO");
    if (is_random(node)) refuse("random numbers stay with OpenVINO, which keeps the generator's state");
    const std::string_view version = node.get_type_info().version_id != nullptr ? node.get_type_info().version_id : "";
    // First, since an unknown op often has attributes and types that Keel cannot read either.
    if (const auto unknown = unknown_op(node.get_type_name(), version))
        refuse("unknown op: Keel has no {}{}", *unknown, declined_because(node.get_type_name()));
    Layer layer{.type = node.get_type_name(), .opset = opset_of(version), .output_count = node.get_output_size()};
    for (const Output& input : node.input_values()) layer.input_types.push_back(type_of(input.get_element_type()));
    AttributeReader reader(layer.attributes);
    node.visit_attributes(reader);
    return layer;
}

}  // namespace

ElementType type_of(const ov::element::Type& type) {
    const auto known = parse_element_type(type.to_string());
    if (!known) refuse("Keel has no type {}", type.to_string());
    return *known;
}

bool is_random(const ov::Node& node) {
    const std::string_view type = node.get_type_name();
    return type == "RandomUniform" || type == "Multinomial";
}

Contract marks_of(const ov::Node& node) {
    Contract contract;
    for (const auto& entry : node.get_rt_info()) {
        const std::string& key = entry.first;
        Contract stated;
        if (key.starts_with("DisablePrecisionConversion") || key == "precise" || key == "precise_0") stated = all_f32;
        // The IR reader puts the tag's name before the key.
        if (key.starts_with("keel.") || key.starts_with("user_datakeel.")) {
            in_context(
                [&] {
                    return keel::describe(keel::Node{.name = node.get_friendly_name(), .type = node.get_type_name()});
                },
                [&] { set_field(stated, key.substr(key.find('.') + 1), entry.second.as<std::string>()); });
        }
        contract = combine(contract, stated);
    }
    return contract;
}

void set_marks(ov::Node& node, const Contract& contract) {
    for (const auto& [field, value] : fields_of(contract)) node.get_rt_info()["keel." + field] = value;
}

void Translator::add_input(const Output& output, const ov::PartialShape& shape) {
    const std::string& name = output.get_node()->get_friendly_name();
    Port port = {name, {name}, type_of(output.get_element_type())};
    if (shape.rank().is_static()) {
        Shape& sizes = port.shape.emplace();
        for (const ov::Dimension& size : shape) {
            sizes.push_back(size.is_static() ? size.get_length() : dynamic_dim);
            port.bounds.emplace_back(sizes.back());
        }
    }
    // It has no name of its own, which a plan's entry for its producer would find.
    graph.add_input({.type = "Parameter"}, std::move(port));
    values_[output] = graph.inputs.back().value;
}

void Translator::add_node(const std::shared_ptr<ov::Node>& node) {
    Node made{.name = node->get_friendly_name(),
              .type = node->get_type_name(),
              .stated = marks_of(*node),
              .origins = {node->get_friendly_name()}};
    NodeId id = 0;
    if (const auto constant = ov::as_type_ptr<ov::op::v0::Constant>(node)) {
        id = graph.add_constant(std::move(made), type_of(constant->get_element_type()),
                                Shape(constant->get_shape().begin(), constant->get_shape().end()),
                                static_cast<const std::byte*>(constant->get_data_ptr()), constant);
    } else {
        made.operation = make_operation(layer_of(*node));
        for (const Output& input : node->input_values()) {
            if (!has(input)) add_input(input, input.get_partial_shape());
            made.inputs.push_back(values_.at(input));
        }
        id = graph.add_inferred(std::move(made), node->get_output_size());
    }
    for (const Output& output : node->outputs()) {
        const ElementType type = graph.values[graph.nodes[id].outputs[output.get_index()]].type;
        if (type != type_of(output.get_element_type()))
            refuse("Keel would give {}, and not {}", to_string(type), output.get_element_type().to_string());
        // The host would give a region's output the stated size, whatever the region writes.
        const OperationPtr& operation = graph.nodes[id].operation;
        const ov::PartialShape& stated = output.get_partial_shape();
        if (operation && operation->finds_own_shapes() && stated.is_static() &&
            graph.values[graph.nodes[id].outputs[output.get_index()]].known_shape !=
                Shape(output.get_shape().begin(), output.get_shape().end()))
            refuse("its size depends on the data, and OpenVINO states it as {}", stated.to_string());
    }
    for (const Output& output : node->outputs()) values_[output] = graph.nodes[id].outputs[output.get_index()];
}

void Translator::add_output(const Output& output) {
    const Value& value = graph.values[values_.at(output)];
    if (is_weight_only(value.type)) refuse("Keel gives no output of type {}", to_string(value.type));
    const std::string& name = output.get_node()->get_friendly_name();
    graph.outputs.push_back({{name, {name}, value.type, value.known_shape}, values_.at(output)});
}

}  // namespace keel::openvino
