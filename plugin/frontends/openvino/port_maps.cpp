#include "frontends/openvino/port_maps.hpp"

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/sections.hpp"
#include "ops/control_flow/control_flow.hpp"
#include "ops/steps.hpp"

namespace keel::ir {
namespace {

constexpr std::string_view no_port = "-1";

/// The place of each port among its siblings, or of each layer among those of its type, by its id.
class Places {
public:
    Places(const pugi::xml_node& parent, std::string what, std::string_view type = "") : what_(std::move(what)) {
        for (const pugi::xml_node child : parent.children(type.empty() ? "port" : "layer")) {
            if (type.empty() || child.attribute("type").value() == type)
                places_.emplace(child.attribute("id").value(), places_.size());
        }
    }

    bool has(const std::string& id) const { return places_.contains(id); }
    std::size_t of(const std::string& id) const {
        if (!has(id)) refuse("there is no {} with the id '{}'", what_, id);
        return places_.at(id);
    }

private:
    std::string what_;
    std::map<std::string, std::size_t> places_;
};

void require_condition(ElementType type) {
    if (type != ElementType::boolean) refuse("a condition must be boolean, not {}", to_string(type));
}

std::optional<LoopSlices> read_slices(const Layer& entry) {
    if (!entry.attributes.contains("axis")) return std::nullopt;
    const LoopSlices slices{entry.integer("axis"), entry.integer("start", 0), entry.integer("end", -1),
                            entry.integer("stride", 1), entry.integer("part_size", 1)};
    if (slices.stride == 0 || slices.part_size < 1)
        refuse("slices cannot have a stride of {} and a part_size of {}", slices.stride, slices.part_size);
    return slices;
}

class PortMapReader {
public:
    PortMapReader(const XmlLayer& xml, const Layer& layer, const pugi::xml_node& body_xml, const Graph& body)
        : xml_(xml),
          layer_(layer),
          body_(body),
          is_loop_(xml.type != "If"),
          input_ports_(xml.xml.child("input"), "input port"),
          output_ports_(xml.xml.child("output"), "output port"),
          parameters_(body_xml.child("layers"), "Parameter in the body", "Parameter"),
          results_(body_xml.child("layers"), "Result in the body", "Result"),
          inputs_(body.inputs.size()),
          outputs_(xml.outputs.size()) {}

    PortMap read(const pugi::xml_node& section) && {
        check_children(section, {}, {"input", "output"});
        // Old releases number the outputs of an If from 0, whatever the ids of their ports.
        counts_outputs_ = !is_loop_ && !output_ports_.has("0") &&
                          std::ranges::any_of(section.children("output"), [](const pugi::xml_node& entry) {
                              return entry.attribute("external_port_id").as_int(-1) == 0;
                          });
        read_each(section, "input", &PortMapReader::add_input);
        read_each(section, "output", &PortMapReader::add_output);
        if (iteration_) inputs_[*iteration_] = BodyInput{};
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            if (!inputs_[i]) refuse("no entry feeds the Parameter '{}'", body_.producer(body_.inputs[i].value).name);
            map_.inputs.push_back(*inputs_[i]);
        }
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            if (!outputs_[i]) refuse("no entry gives output {}", i);
            map_.outputs.push_back(*outputs_[i]);
        }
        check_children(xml_.xml.child("back_edges"), {}, {"edge"});
        read_each(xml_.xml.child("back_edges"), "edge", &PortMapReader::add_back_edge);
        return std::move(map_);
    }

private:
    void read_each(const pugi::xml_node& section, const char* tag, void (PortMapReader::*add)(const Layer&)) {
        for (const pugi::xml_node xml : section.children(tag)) {
            check_children(xml, {}, {});
            const Layer entry{.attributes = read_attributes(xml)};
            (this->*add)(entry);
            entry.refuse_unread_attributes();
        }
    }

    bool has_purpose(const Layer& entry, const std::string& purpose) const {
        return xml_.type == "Loop" && entry.attributes.contains("purpose") &&
               entry.choice("purpose", {purpose}) == purpose;
    }

    void require_type(std::size_t parameter, ElementType given) const {
        const GraphPort& input = body_.inputs[parameter];
        if (input.port.type != given)
            refuse("the Parameter '{}' is {}, and is given {}", body_.producer(input.value).name,
                   to_string(input.port.type), to_string(given));
    }

    void add_input(const Layer& entry) {
        const std::size_t parameter = parameters_.of(entry.text("internal_layer_id"));
        const std::string port = entry.text("external_port_id");
        if (has_purpose(entry, "current_iteration")) {
            const Port& counter = body_.inputs[parameter].port;
            if (iteration_) refuse("two entries have the purpose current_iteration");
            if ((counter.type != ElementType::i32 && counter.type != ElementType::i64) ||
                (counter.shape && !shapes_agree(*counter.shape, Shape(counter.shape->size(), 1))))
                refuse("the current iteration must be one i32 or i64");
            iteration_ = parameter;
            return;
        }
        if (inputs_[parameter])
            refuse("two entries feed the Parameter '{}'", body_.producer(body_.inputs[parameter].value).name);
        inputs_[parameter] = {input_ports_.of(port), is_loop_ ? read_slices(entry) : std::nullopt};
        require_type(parameter, layer_.input_types[input_ports_.of(port)]);
    }

    void add_output(const Layer& entry) {
        BodyOutput output{results_.of(entry.text("internal_layer_id"))};
        const std::string port = entry.text("external_port_id");
        if (has_purpose(entry, "execution_condition")) {
            if (map_.condition) refuse("two entries have the purpose execution_condition");
            require_condition(body_.outputs[output.output].port.type);
            map_.condition = output.output;
            if (port == no_port) return;
        }
        if (const auto slices = is_loop_ ? read_slices(entry) : std::nullopt) {
            output.axis = slices->axis;
            output.is_reversed = slices->stride < 0;
            if (slices->start != (output.is_reversed ? -1 : 0) || slices->end != (output.is_reversed ? 0 : -1) ||
                slices->stride != (output.is_reversed ? -slices->part_size : slices->part_size))
                refuse("the slices of a concatenated output must fill its axis, with a stride of their part_size");
        }
        const auto place =
            counts_outputs_ ? static_cast<std::size_t>(entry.integer("external_port_id")) : output_ports_.of(port);
        if (place >= outputs_.size()) refuse("there is no output {}", port);
        if (outputs_[place]) refuse("two entries give output {}", place);
        outputs_[place] = output;
    }

    void add_back_edge(const Layer& edge) {
        // A Result and a Parameter have one port each.
        edge.ignore("from-port");
        edge.ignore("to-port");
        const std::size_t result = results_.of(edge.text("from-layer"));
        const std::size_t parameter = parameters_.of(edge.text("to-layer"));
        BodyInput& input = map_.inputs[parameter];
        if (input.back_edge || input.slices)
            refuse("a back edge goes to the Parameter '{}', which is sliced or has one already",
                   body_.producer(body_.inputs[parameter].value).name);
        require_type(parameter, body_.outputs[result].port.type);
        // Old converters also count the iterations by a back edge.
        if (input.input) input.back_edge = result;
    }

    const XmlLayer& xml_;
    const Layer& layer_;
    const Graph& body_;
    bool is_loop_;
    bool counts_outputs_ = false;
    Places input_ports_;
    Places output_ports_;
    Places parameters_;
    Places results_;
    std::vector<std::optional<BodyInput>> inputs_;
    std::vector<std::optional<BodyOutput>> outputs_;
    std::optional<std::size_t> iteration_;
    PortMap map_;
};

}  // namespace

OperationPtr read_control_flow(const XmlLayer& xml, const Layer& layer,
                               const std::function<Graph(const pugi::xml_node&)>& read_body) {
    const bool is_loop = xml.type != "If";
    const bool is_iterator = xml.type == "TensorIterator";
    if (!is_iterator) {
        const std::size_t condition = is_loop ? 1 : 0;
        if (layer.input_types.size() <= condition)
            refuse("it has {} inputs, and needs {}", layer.input_types.size(), condition + 1);
        if (is_loop) layer.require_integer(0);
        require_condition(layer.input_types[condition]);
    }

    Bodies bodies;
    std::vector<PortMap> maps;
    for (const std::string prefix : is_loop ? std::vector{""} : std::vector{"then_", "else_"}) {
        const auto section = [&](const std::string& name) {
            const pugi::xml_node found = xml.xml.child((prefix + name).c_str());
            if (!found) refuse("the section <{}{}> is missing", prefix, name);
            return found;
        };
        const pugi::xml_node body = section("body");
        const pugi::xml_node map = section("port_map");
        bodies.push_back(
            in_context([&] { return body.name(); }, [&] { return std::make_shared<Graph>(read_body(body)); }));
        maps.push_back(in_context([&] { return map.name(); },
                                  [&] { return PortMapReader(xml, layer, body, *bodies.back()).read(map); }));
    }
    if (is_iterator) return make<SlicedLoop>(bodies, maps);
    if (is_loop) return make<Loop>(bodies, maps);
    for (std::size_t i = 0; i < xml.outputs.size(); ++i) {
        const auto type_in = [&](std::size_t body) {
            return bodies[body]->outputs[maps[body].outputs[i].output].port.type;
        };
        if (type_in(0) != type_in(1))
            refuse("output {} is {} in one body, and {} in the other", i, to_string(type_in(0)), to_string(type_in(1)));
    }
    return make<If>(bodies, maps);
}

}  // namespace keel::ir
