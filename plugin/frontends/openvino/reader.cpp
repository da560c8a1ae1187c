#include "frontends/openvino/reader.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/model_files.hpp"
#include "base/text.hpp"
#include "frontends/openvino/layer.hpp"
#include "frontends/openvino/model_file.hpp"
#include "frontends/openvino/port_maps.hpp"
#include "frontends/openvino/sections.hpp"
#include "frontends/openvino/topology.hpp"
#include "frontends/openvino/weights.hpp"
#include "ops/state/state.hpp"

namespace keel::ir {
namespace {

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
Dimension parse_bounds(const std::string& text) {
    if (text == "?" || text == "-1") return {};
    const auto dots = text.find("..");
    const auto end = [&](const std::string& part, std::int64_t if_open) {
        const auto size = dots != std::string::npos && (part.empty() || part == "?") ? if_open : parse_integer(part);
        if (!size || *size < 0) refuse("'{}' is no size of an axis", text);
        return *size;
    };
    const std::int64_t least = end(text.substr(0, dots), 0);
    const std::int64_t most = end(dots == std::string::npos ? text : text.substr(dots + 2), Dimension::unbounded);
    if (least > most) refuse("'{}' is no size of an axis", text);
    return {least, most};
}

/// Nothing, where even the rank is open. `bounds` gains the least and most size of each axis.
std::optional<Shape> read_shape(const std::string& text, PartialShape& bounds) {
    if (text == "...") return std::nullopt;
    Shape shape;
    for (const std::string& size : split(text, ',')) {
        const auto [least, most] = bounds.emplace_back(parse_bounds(size));
        shape.push_back(least == most ? least : dynamic_dim);
    }
    limits::check_shape(shape);
    return shape;
}

std::vector<pugi::xml_node> runtime_info(const pugi::xml_node& parent) {
    std::vector<pugi::xml_node> entries;
    for (const pugi::xml_node info : parent.children("rt_info"))
        entries.insert(entries.end(), info.begin(), info.end());
    return entries;
}

Contract read_contract(const pugi::xml_node& layer) {
    Contract contract;
    for (const pugi::xml_node entry : runtime_info(layer)) {
        const std::string_view tag = entry.name();
        const std::string name = lower_case(entry.attribute("name").value());
        Contract stated;
        if (tag == "attribute" && (name == "disableprecisionconversion" || name == "precise")) stated = all_f32;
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
    for (const pugi::xml_node group : runtime_info(net)) {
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
    PartialShape bounds;
    held.known_shape = read_shape(layer.text("variable_shape", "..."), bounds);
    if (!held.known_shape && first != nullptr && first->known_shape)
        held.known_shape = Shape(first->rank(), dynamic_dim);
    return held;
}

/// What a model shares with the bodies of its layers.
struct ModelFile {
    ModelFile(const pugi::xml_node& net, WeightBytes bytes)
        : weights(std::move(bytes)), is_version_10(parse_integer(net.attribute("version").value()) == 10) {}

    WeightBytes weights;
    bool is_version_10;  ///< it has no marks, and knows its inputs and outputs by the names of layers
    std::size_t layers = 0;
    int open_loops = 0;
};

class Builder {
public:
    Builder(const pugi::xml_node& net, ModelFile& file, FoldingBudget budget)
        : layers_(read_layers(net, file.layers)),
          nodes_(layers_.size()),
          file_(file),
          is_body_(net.name() != std::string_view("net")),
          graph_{.folding = budget} {
        file.layers += layers_.size();
    }

    Graph build() && {
        const std::vector<std::size_t> order = sort_layers(layers_);
        check_ops(layers_, order);
        for (const std::size_t index : order) {
            in_context([&] { return layers_[index].describe(); }, [&] { nodes_[index] = add(layers_[index]); });
        }
        if (graph_.outputs.empty()) refuse("{} has no Result", is_body_ ? "it" : "the model");
        return std::move(graph_);
    }

    Survey survey() && {
        Survey verdicts;
        std::vector<bool> has_values(layers_.size());
        for (const std::size_t index : sort_layers(layers_)) {
            const XmlLayer& xml = layers_[index];
            const bool is_taken =
                std::ranges::all_of(xml.inputs, [&](const Source& source) { return has_values[source.layer]; }) &&
                try_to_add(index);
            has_values[index] = is_taken || try_to_stand_in(index);
            verdicts.emplace_back(xml.name, is_taken);
        }
        return verdicts;
    }

private:
    bool try_to_add(std::size_t index) {
        const XmlLayer& xml = layers_[index];
        try {
            check_ops(layers_, {index});
            nodes_[index] = add(xml);
            return true;
        } catch (const InputError& error) {
            if (file_.weights.has_failed) refuse("{}: {}", xml.describe(), error.what());
            file_.open_loops = 0;
            return false;
        }
    }

    /// False where Keel could not hold an output.
    bool try_to_stand_in(std::size_t index) try {
        Values outputs;
        for (const pugi::xml_node port : layers_[index].outputs) {
            const Layer stated{.attributes = {{"precision", port.attribute("precision").value()}}};
            Value& output = outputs.emplace_back(Value{stated.element_type("precision")});
            if (is_weight_only(output.type)) return false;
            std::vector<std::string> sizes;
            for (const pugi::xml_node size : port.children("dim")) sizes.emplace_back(size.child_value());
            // A port with no sizes is a scalar's, or has an open rank.
            PartialShape bounds;
            if (!sizes.empty()) output.known_shape = read_shape(join(sizes, ","), bounds);
        }
        nodes_[index] = graph_.add({.name = layers_[index].name, .type = layers_[index].type}, outputs);
        return true;
    } catch (const InputError&) {
        return false;
    }

    NodeId add(const XmlLayer& xml) {
        Node node{.name = xml.name, .type = xml.type, .origins = {xml.name}};
        if (!file_.is_version_10) node.stated = read_contract(xml.xml);
        Layer layer{.type = xml.type, .attributes = read_attributes(xml.xml.child("data"))};
        for (const Source& source : xml.inputs) {
            node.inputs.push_back(graph_.nodes[nodes_[source.layer]].outputs[source.port]);
            layer.input_types.push_back(graph_.values[node.inputs.back()].type);
        }
        const NodeId id = add_by_type(std::move(node), xml, layer);
        layer.refuse_unread_attributes();
        return id;
    }

    NodeId add_by_type(Node node, const XmlLayer& xml, Layer& layer) {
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

        if (xml.type == "ReadValue" || xml.type == "Assign") return add_state(std::move(node), xml, layer);
        if (xml.type == "If" || xml.type == "Loop" || xml.type == "TensorIterator")
            return add_control_flow(std::move(node), xml, layer);
        layer.opset = opset_of(xml.version());
        layer.output_count = xml.outputs.size();
        OperationPtr& shared =
            operations_[{layer.type, layer.opset, layer.attributes, layer.input_types, layer.output_count}];
        if (!shared) shared = make_operation(layer);
        for (const auto& attribute : layer.attributes) layer.ignore(attribute.first);
        node.operation = shared;
        if (xml.outputs.empty()) refuse("it has no output");
        return graph_.add_inferred(std::move(node), xml.outputs.size());
    }

    NodeId add_control_flow(Node node, const XmlLayer& xml, const Layer& layer) {
        if (xml.outputs.empty()) refuse("it has no output");
        const int loops = xml.type == "If" ? 0 : 1;
        file_.open_loops += loops;
        if (file_.open_loops > limits::nested_loops)
            refuse("Keel takes loops nested at most {} deep", limits::nested_loops);
        node.operation = read_control_flow(xml, layer, [&](const pugi::xml_node& section) {
            check_sections(section);
            Graph body = Builder(section, file_, graph_.folding).build();
            graph_.folding = body.folding;
            body.path = section.name();
            return body;
        });
        file_.open_loops -= loops;
        return graph_.add_inferred(std::move(node), xml.outputs.size());
    }

    static Port named_port(std::vector<std::string> names, const std::string& layer_name, const Value& value) {
        if (names.empty()) names.push_back(layer_name);
        return {names[0], names, value.type, value.known_shape};
    }

    NodeId add_parameter(Node node, const XmlLayer& xml, const Layer& layer) {
        Value value{layer.element_type("element_type")};
        PartialShape bounds;
        value.known_shape = read_shape(layer.text("shape"), bounds);
        std::vector<std::string> names = split_names(xml.outputs[0].attribute("names").value());
        if (file_.is_version_10) append_unique(names, {xml.name});
        node.origins.clear();
        Port port = named_port(names, xml.name, value);
        port.bounds = std::move(bounds);
        return graph_.add_input(std::move(node), std::move(port));
    }

    /// A variable has the type and shape that its ReadValue declares, and else the type and rank of its first value.
    NodeId add_state(Node node, const XmlLayer& xml, const Layer& layer) {
        const std::string name = layer.exact_text("variable_id");
        if (is_body_) refuse("Keel takes no variable inside a body, and this is '{}'", name);
        const bool is_known = variables_.contains(name);
        const std::size_t index = variables_.try_emplace(name, variables_.size()).first->second;
        if (xml.outputs.size() > 1 || node.inputs.size() > 1) refuse("it takes at most one input and one output");
        if (xml.type == "Assign") {
            if (!is_known) refuse("no ReadValue has its variable '{}'", name);
            if (node.inputs.empty()) refuse("it has no input");
            if (const ElementType held = graph_.values[graph_.variables[index].value].type;
                layer.input_types[0] != held)
                refuse("its input is {}, and its variable {}", to_string(layer.input_types[0]), to_string(held));
            if (!assigned_.insert(index).second) refuse("another Assign has its variable '{}'", name);
            node.operation = std::make_shared<Assign>(index);
            return graph_.add_inferred(std::move(node), 1);
        }
        if (is_known) refuse("another ReadValue has its variable '{}'", name);
        const Value held = declared_variable(layer, node.inputs.empty() ? nullptr : &graph_.values[node.inputs[0]]);
        node.operation = std::make_shared<ReadValue>(index, held.known_shape);
        node.inputs.insert(node.inputs.begin(), graph_.values.size());
        graph_.variables.push_back({name, graph_.values.size()});
        graph_.add({.name = name, .type = "Variable"}, {held});
        return graph_.add_inferred(std::move(node), 1);
    }

    NodeId add_constant(Node node, const Layer& layer) {
        const ElementType type = layer.element_type("element_type");
        if (!layer.attributes.contains("shape")) refuse("attribute shape is missing");
        const Shape shape = layer.integers("shape");
        limits::check_shape(shape);
        const std::size_t bytes = bytes_for(type, element_count(shape));
        const std::int64_t offset = layer.integer("offset");
        const std::int64_t size = layer.integer("size");
        if (size < 0 || static_cast<std::size_t>(size) < bytes) {
            refuse("{} of shape {} takes {} bytes, and its size is {}", to_string(type), shape_text(shape), bytes,
                   size);
        }

        const auto [data, owner] = bytes != 0 ? file_.weights.find(offset, size) : WeightBytes::Found();
        return graph_.add_constant(std::move(node), type, shape, data, owner);
    }

    NodeId add_result(Node node, const XmlLayer& xml) {
        const Value& value = graph_.values[node.inputs[0]];
        if (is_weight_only(value.type)) refuse("an output cannot have type {}", to_string(value.type));
        const XmlLayer& producer = layers_[xml.inputs[0].layer];
        std::vector<std::string> names = split_names(xml.xml.attribute("output_names").value());
        if (names.empty()) names = split_names(producer.outputs[xml.inputs[0].port].attribute("names").value());
        if (file_.is_version_10) {
            const bool has_one_output = producer.outputs.size() == 1;
            append_unique(names,
                          {has_one_output ? producer.name : fmt::format("{}.{}", producer.name, xml.inputs[0].port)});
        }
        graph_.outputs.push_back({named_port(names, xml.name, value), node.inputs[0]});
        return graph_.add(std::move(node), {});
    }

    std::vector<XmlLayer> layers_;
    std::vector<NodeId> nodes_;
    ModelFile& file_;
    bool is_body_;
    std::map<std::string, std::size_t> variables_;
    std::set<std::size_t> assigned_;

    /// Equal layers share one operation, which tells the executor that they lower alike.
    std::map<std::tuple<std::string, int, decltype(Layer::attributes), std::vector<ElementType>, std::size_t>,
             OperationPtr>
        operations_;
    Graph graph_;
};

Graph build(const std::string& name, const pugi::xml_node& net, WeightBytes weights, FoldingBudget budget) {
    ModelFile file(net, std::move(weights));
    const auto checked = [&] {
        check_sections(net);
        return Builder(net, file, budget).build();
    };
    Graph graph = in_context([&] { return name; }, checked);
    graph.path = name;
    graph.weights_path = file.weights.path;
    if (file.weights.file) graph.mapped_files = {file.weights.file};
    graph.in_memory = file.weights.in_memory;
    graph.properties = read_properties(net);
    return graph;
}

Survey survey_net(const std::string& name, const pugi::xml_node& net, WeightBytes weights) {
    ModelFile file(net, std::move(weights));
    const auto checked = [&] {
        check_sections(net);
        return Builder(net, file, FoldingBudget()).survey();
    };
    return in_context([&] { return name; }, checked);
}

}  // namespace

Graph read(const os::Path& path, const os::Path& weights, FoldingBudget budget) {
    const os::Path xml = find_model(path);
    return build(xml.string(), read_document(xml).child("net"),
                 WeightBytes(weights.empty() ? weights_beside(xml) : weights), budget);
}

Graph read(const ModelInMemory& model) {
    return build(model.name, read_document(model).child("net"), WeightBytes(model), FoldingBudget());
}

Survey survey(const os::Path& path) {
    const os::Path xml = find_model(path);
    return survey_net(xml.string(), read_document(xml).child("net"), WeightBytes(weights_beside(xml)));
}

Survey survey(const ModelInMemory& model) {
    return survey_net(model.name, read_document(model).child("net"), WeightBytes(model));
}

}  // namespace keel::ir
