#include "frontends/openvino/sections.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "frontends/openvino/declined.hpp"
#include "frontends/openvino/layer.hpp"

namespace keel::ir {
namespace {

void check_layer(const pugi::xml_node& layer) {
    const std::string_view type = layer.attribute("type").value();
    if (type == "Loop" || type == "TensorIterator") {
        check_children(layer, {"data", "input", "output", "body", "port_map", "back_edges"}, {"rt_info"});
    } else if (type == "If") {
        check_children(layer, {"data", "input", "output", "then_body", "else_body", "then_port_map", "else_port_map"},
                       {"rt_info"});
    } else {
        check_children(layer, {"data", "input", "output"}, {"rt_info"});
    }
    check_children(layer.child("data"), {}, {});
    for (const char* side : {"input", "output"}) {
        check_children(layer.child(side), {}, {"port"});
        for (const pugi::xml_node port : layer.child(side).children("port"))
            check_children(port, {}, {"dim", "rt_info"});
    }
}

}  // namespace

void check_children(const pugi::xml_node& parent, Names single, Names repeated) {
    std::set<std::string_view> seen;
    for (const pugi::xml_node child : parent.children()) {
        const std::string_view name = child.name();
        if (child.type() != pugi::node_element || std::ranges::count(repeated, name) != 0) continue;
        if (std::ranges::count(single, name) == 0)
            refuse("Keel does not act on the section <{}> in <{}>", name, parent.name());
        if (!seen.insert(name).second) refuse("<{}> has the section <{}> twice", parent.name(), name);
    }
}

std::map<std::string, std::string> read_attributes(const pugi::xml_node& data) {
    std::map<std::string, std::string> attributes;
    for (const pugi::xml_attribute attribute : data.attributes()) {
        if (!attributes.emplace(attribute.name(), attribute.value()).second)
            refuse("attribute {} is given twice", attribute.name());
    }
    return attributes;
}

void check_sections(const pugi::xml_node& net) {
    // Old converters and quantisers note their own settings in the last two.
    check_children(net, {"layers", "edges"}, {"rt_info", "meta_data", "quantization_parameters"});
    check_children(net.child("layers"), {}, {"layer"});
    check_children(net.child("edges"), {}, {"edge"});
}

void check_ops(const std::vector<XmlLayer>& layers, const std::vector<std::size_t>& order) {
    std::map<std::string, std::vector<const XmlLayer*>> users;
    for (const std::size_t index : order) {
        const XmlLayer& layer = layers[index];
        const auto unknown =
            in_context([&] { return layer.describe(); }, [&] { return unknown_op(layer.type, layer.version()); });
        if (unknown) users[*unknown].push_back(&layer);
    }
    std::vector<std::string> entries;
    for (const auto& [op, nodes] : users) {
        const std::string more = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
        entries.push_back(
            printable(fmt::format("{} (node '{}'{}{})", op, nodes[0]->name, more, declined_because(nodes[0]->type))));
    }
    if (!entries.empty()) {
        refuse(
            "unknown op{}: Keel has no {}. To run the model anyway, read it with stock OpenVINO and call "
            "keel.openvino.offload(model), which leaves such ops to OpenVINO (see docs/openvino.md)",
            entries.size() > 1 ? "s" : "", join(entries, ", no "));
    }
    // Only now, since an unknown op may have sections of its own.
    for (const std::size_t index : order)
        in_context([&] { return layers[index].describe(); }, [&] { check_layer(layers[index].xml); });
}

}  // namespace keel::ir
