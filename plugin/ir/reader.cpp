#include "ir/reader.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <set>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "graph/layer.hpp"
#include "graph/ops/state.hpp"
#include "ir/topology.hpp"

namespace keel::ir {
namespace {

constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();

/// Commas separate the names, and a backslash escapes one.
std::vector<std::string> split_names(std::string_view text) {
    std::vector<std::string> names(1);
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i).starts_with("\\,")) {
            names.back() += text[++i];
        } else if (text[i] == ',') {
            names.emplace_back();
        } else {
            names.back() += text[i];
        }
    }
    std::erase(names, "");
    return names;
}

/// One of "7", "?", "-1", "1..512", "..512" and "1..".
std::pair<std::int64_t, std::int64_t> parse_bounds(const std::string& text) {
    if (text == "?" || text == "-1") return {0, unbounded};
    const auto dots = text.find("..");
    const auto end = [&](const std::string& part, std::int64_t if_open) {
        const auto size = dots != std::string::npos && (part.empty() || part == "?") ? if_open : parse_integer(part);
        if (!size || *size < 0) refuse("'{}' is no size of an axis", text);
        return *size;
    };
    return {end(text.substr(0, dots), 0), end(dots == std::string::npos ? text : text.substr(dots + 2), unbounded)};
}

Contract read_contract(const pugi::xml_node& layer) {
    Contract contract;
    for (const pugi::xml_node entry : layer.child("rt_info").children()) {
        const std::string_view tag = entry.name();
        const std::string_view name = entry.attribute("name").value();
        Contract stated;
        if (tag == "attribute" && (name == "DisablePrecisionConversion" || name == "precise")) stated = all_f32;
        if (tag == "user_data" && name.starts_with("keel."))
            set_field(stated, name.substr(name.find('.') + 1), entry.attribute("value").value());
        contract = combine(contract, stated);
    }
    return contract;
}

/// An entry is either <KEY value=""> or <info name="KEY" value="">.
std::string_view info_name(const pugi::xml_node& entry) {
    return entry.attribute("name").as_string(entry.name());
}

std::map<std::string, std::string> read_properties(const pugi::xml_node& net) {
    std::map<std::string, std::string> properties;
    for (const pugi::xml_node group : net.child("rt_info").children()) {
        if (info_name(group) != "runtime_options") continue;
        for (const pugi::xml_node entry : group.children())
            properties[std::string(info_name(entry))] = entry.attribute("value").value();
    }
    return properties;
}

Value declared_variable(const Layer& layer, const Value* first) {
    const bool has_type = layer.text("variable_type", "dynamic") != "dynamic";
    if (!has_type && first == nullptr) refuse("it has neither an input nor a variable_type");
    Value held{has_type ? layer.element_type("variable_type") : first->type};
    if (is_weight_only(held.type)) refuse("a variable cannot have type {}", to_string(held.type));
    if (first != nullptr && first->type != held.type)
        refuse("its input is {}, and its variable {}", to_string(first->type), to_string(held.type));
    if (layer.text("variable_shape", "...") != "...") {
        Shape& shape = held.known_shape.emplace();
        for (const std::string& size : split(layer.text("variable_shape"), ',')) {
            const auto [least, most] = parse_bounds(size);
            shape.push_back(least == most ? least : dynamic_dim);
        }
    } else if (first != nullptr && first->known_shape) {
        held.known_shape = Shape(first->rank(), dynamic_dim);
    }
    return held;
}

class Builder {
public:
    Builder(const pugi::xml_node& net, os::Path weights_path, bool has_marks)
        : layers_(read_layers(net)),
          nodes_(layers_.size()),
          weights_path_(std::move(weights_path)),
          has_marks_(has_marks) {}

    Graph build() && {
        for (const std::size_t index : sort_layers(layers_)) {
            in_context([&] { return layers_[index].describe(); }, [&] { nodes_[index] = add(layers_[index]); });
        }
        if (graph_.outputs.empty()) refuse("the model has no Result");
        graph_.weights_path = weights_path_;
        return std::move(graph_);
    }

private:
    NodeId add(const XmlLayer& xml) {
        Node node{.name = xml.name, .type = xml.type, .origins = {xml.name}};
        if (has_marks_) node.stated = read_contract(xml.xml);
        Layer layer{.type = xml.type};
        for (const pugi::xml_attribute attribute : xml.xml.child("data").attributes())
            layer.attributes[attribute.name()] = attribute.value();
        for (const Source& source : xml.inputs) {
            node.inputs.push_back(graph_.nodes[nodes_[source.layer]].outputs[source.port]);
            layer.input_types.push_back(graph_.values[node.inputs.back()].type);
        }

        const auto require_ports = [&](std::size_t inputs, std::size_t outputs) {
            if (xml.inputs.size() != inputs || xml.outputs.size() != outputs)
                refuse("it must have {} inputs and {} outputs", inputs, outputs);
        };
        if (xml.type == "Result") {
            require_ports(1, 0);
            return add_result(std::move(node), xml);
        }
        if (xml.type == "Parameter" || xml.type == "Const" || xml.type == "Constant") {
            require_ports(0, 1);
            return xml.type == "Parameter" ? add_parameter(std::move(node), xml, layer)
                                           : add_constant(std::move(node), layer);
        }

        // A layer of another set of ops may share a standard name and mean something else.
        const std::string_view version = xml.xml.attribute("version").as_string("opset1");
        if (!version.starts_with("opset")) refuse("unknown op: Keel has no {} of '{}'", xml.type, version);
        if (xml.type == "ReadValue" || xml.type == "Assign") return add_state(std::move(node), xml, layer);
        layer.opset = static_cast<int>(parse_integer(version.substr(std::strlen("opset"))).value_or(1));
        layer.output_count = xml.outputs.size();
        node.operation = make_operation(layer);
        if (xml.outputs.empty()) refuse("it has no output");
        return graph_.add_inferred(std::move(node), xml.outputs.size());
    }

    static Port named_port(std::vector<std::string> names, const std::string& layer_name, const Value& value) {
        if (names.empty()) names.push_back(layer_name);
        return {names[0], names, value.type, value.known_shape};
    }

    NodeId add_parameter(Node node, const XmlLayer& xml, const Layer& layer) {
        Value value{layer.element_type("element_type")};
        if (is_weight_only(value.type)) refuse("an input cannot have type {}", to_string(value.type));
        GraphPort input{.value = graph_.values.size()};
        if (layer.text("shape") != "...") {
            Shape shape;
            for (const std::string& size : split(layer.text("shape"), ',')) {
                const auto [least, most] = input.bounds.emplace_back(parse_bounds(size));
                shape.push_back(least == most ? least : dynamic_dim);
            }
            if (is_static(shape)) element_count(shape);
            value.known_shape = shape;
        }
        input.port = named_port(split_names(xml.outputs[0].attribute("names").value()), xml.name, value);
        graph_.inputs.push_back(input);
        node.origins.clear();
        return graph_.add(std::move(node), {value});
    }

    /// A variable has the type and shape that its ReadValue declares, and else the type and rank of its first value.
    NodeId add_state(Node node, const XmlLayer& xml, const Layer& layer) {
        const std::string name = xml.xml.child("data").attribute("variable_id").value();
        const auto known = std::ranges::find(graph_.variables, name, &Variable::name);
        const auto index = static_cast<std::size_t>(known - graph_.variables.begin());
        if (xml.outputs.size() > 1 || node.inputs.size() > 1) refuse("it takes at most one input and one output");
        if (xml.type == "Assign") {
            if (known == graph_.variables.end()) refuse("no ReadValue has its variable '{}'", name);
            if (node.inputs.empty()) refuse("it has no input");
            if (layer.input_types[0] != graph_.values[known->value].type)
                refuse("its input is {}, and its variable {}", to_string(layer.input_types[0]),
                       to_string(graph_.values[known->value].type));
            if (!assigned_.insert(index).second) refuse("another Assign has its variable '{}'", name);
            node.operation = std::make_shared<Assign>(index);
            return graph_.add_inferred(std::move(node), 1);
        }
        if (known != graph_.variables.end()) refuse("another ReadValue has its variable '{}'", name);
        const Value held = declared_variable(layer, node.inputs.empty() ? nullptr : &graph_.values[node.inputs[0]]);
        node.operation = std::make_shared<ReadValue>(index, held.known_shape);
        node.inputs.insert(node.inputs.begin(), graph_.values.size());
        graph_.variables.push_back({name, graph_.values.size()});
        graph_.add({.name = name, .type = "Variable"}, {held});
        return graph_.add_inferred(std::move(node), 1);
    }

    NodeId add_constant(Node node, const Layer& layer) {
        const ElementType type = layer.element_type("element_type");
        const Shape shape = layer.integers("shape");
        const std::size_t bytes = bytes_for(type, element_count(shape));
        const std::int64_t offset = layer.integer("offset");
        const std::int64_t size = layer.integer("size");
        if (size < 0 || static_cast<std::size_t>(size) < bytes) {
            refuse("{} of shape {} takes {} bytes, and its size is {}", to_string(type), shape_text(shape), bytes,
                   size);
        }

        TensorRef tensor = TensorRef::on_host(type, bytes == 0 ? shape : Shape{0});
        if (bytes != 0) {
            if (!graph_.weights_file) graph_.weights_file = std::make_shared<os::MappedFile>(weights_path_);
            const auto file = graph_.weights_file->bytes();
            if (offset < 0 || offset > std::ssize(file) || size > std::ssize(file) - offset) {
                refuse(
                    "its {} bytes at offset {} lie outside {}, which has {}: the file is truncated, or is another "
                    "model's",
                    size, offset, weights_path_.string(), file.size());
            }
            tensor = {std::make_shared<Storage>(Storage{bytes, file.data() + offset, graph_.weights_file}),
                      TensorView::dense(type, shape)};
        }
        node.is_constant = true;
        return graph_.add(std::move(node), {{type, shape, tensor}});
    }

    NodeId add_result(Node node, const XmlLayer& xml) {
        const Value& value = graph_.values[node.inputs[0]];
        if (is_weight_only(value.type)) refuse("an output cannot have type {}", to_string(value.type));
        const XmlLayer& producer = layers_[xml.inputs[0].layer];
        std::vector<std::string> names = split_names(xml.xml.attribute("output_names").value());
        if (names.empty()) names = split_names(producer.outputs[xml.inputs[0].port].attribute("names").value());
        graph_.outputs.push_back({named_port(names, xml.name, value), node.inputs[0]});
        return graph_.add(std::move(node), {});
    }

    std::vector<XmlLayer> layers_;
    std::vector<NodeId> nodes_;
    os::Path weights_path_;
    bool has_marks_;
    std::set<std::size_t> assigned_;
    Graph graph_;
};

}  // namespace

Graph read(const os::Path& xml, const os::Path& weights) {
    const std::string text = os::read_file(xml);
    return in_context(
        [&] { return xml.string(); },
        [&] {
            pugi::xml_document document;
            const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
            if (!parsed) {
                const auto line =
                    1 + std::count(text.begin(), text.begin() + std::min(parsed.offset, std::ssize(text)), '\n');
                refuse("this is damaged, or is not the .xml of an OpenVINO IR: {} at line {}",
                       lower_case(parsed.description()), line);
            }
            const pugi::xml_node net = document.child("net");
            if (!net)
                refuse("this is not an OpenVINO IR: its root is <{}>, not <net>", document.document_element().name());
            const auto version = parse_integer(net.attribute("version").value());
            if (version != 10 && version != 11)
                refuse("the IR version is '{}', and Keel reads 10 and 11", net.attribute("version").value());

            Graph graph = Builder(net, weights.empty() ? weights_beside(xml) : weights, version == 11).build();
            graph.path = xml.string();
            graph.properties = read_properties(net);
            return graph;
        });
}

}  // namespace keel::ir
