#include "frontends/openvino/topology.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/errors.hpp"
#include "base/limits.hpp"

namespace keel::ir {
namespace {

constexpr std::size_t unconnected = static_cast<std::size_t>(-1);

/// Where each port of one side of the layers lies among its siblings. A search would be quadratic in a wide Concat.
class PortPositions {
public:
    explicit PortPositions(const char* side) : side_(side) {}

    std::vector<pugi::xml_node> add(const XmlLayer& layer, std::size_t index) {
        std::vector<pugi::xml_node> ports;
        for (const pugi::xml_node port : layer.xml.child(side_).children("port")) {
            const std::string_view id = port.attribute("id").value();
            if (!positions_.emplace(std::pair(index, id), ports.size()).second)
                refuse("{}: two of its {} ports have the id '{}'", layer.describe(), side_, id);
            ports.push_back(port);
        }
        return ports;
    }

    std::size_t find(const XmlLayer& layer, std::size_t index, std::string_view id) const {
        const auto found = positions_.find({index, id});
        if (found == positions_.end())
            refuse("{}: an edge names {} port '{}', which it does not have", layer.describe(), side_, id);
        return found->second;
    }

private:
    const char* side_;
    std::map<std::pair<std::size_t, std::string_view>, std::size_t> positions_;
};

}  // namespace

std::vector<XmlLayer> read_layers(const pugi::xml_node& net, std::size_t others) {
    std::vector<XmlLayer> layers;
    std::unordered_map<std::string_view, std::size_t> by_id;
    PortPositions inputs("input");
    PortPositions outputs("output");
    for (const pugi::xml_node xml : net.child("layers").children("layer")) {
        if (others + layers.size() == limits::layers)
            refuse("it has more than the {} layers that Keel takes", limits::layers);
        XmlLayer layer{xml, xml.attribute("name").value(), xml.attribute("type").value()};
        layer.inputs.assign(inputs.add(layer, layers.size()).size(), {unconnected});
        layer.outputs = outputs.add(layer, layers.size());
        if (!by_id.emplace(xml.attribute("id").value(), layers.size()).second) {
            refuse("{}: another layer has its id '{}'", layer.describe(), xml.attribute("id").value());
        }
        layers.push_back(std::move(layer));
    }

    for (const pugi::xml_node edge : net.child("edges").children("edge")) {
        const auto end = [&](const char* attribute) {
            const auto found = by_id.find(edge.attribute(attribute).value());
            if (found == by_id.end())
                refuse("an edge has {} '{}', and there is no such layer", attribute, edge.attribute(attribute).value());
            return found->second;
        };
        const std::size_t from = end("from-layer");
        const std::size_t to = end("to-layer");
        Source& input = layers[to].inputs[inputs.find(layers[to], to, edge.attribute("to-port").value())];
        if (input.layer != unconnected)
            refuse("{}: two edges go to its port '{}'", layers[to].describe(), edge.attribute("to-port").value());
        input = {from, outputs.find(layers[from], from, edge.attribute("from-port").value())};
    }
    return layers;
}

std::vector<std::size_t> sort_layers(const std::vector<XmlLayer>& layers) {
    enum class Mark { unseen, open, done };
    std::vector<Mark> marks(layers.size(), Mark::unseen);
    std::vector<std::size_t> order;

    // The path is a stack of its own, since a model can be deeper than the call stack.
    const auto visit = [&](std::size_t root) {
        for (std::vector<std::pair<std::size_t, std::size_t>> path = {{root, 0}}; !path.empty();) {
            auto& [index, next] = path.back();
            const XmlLayer& layer = layers[index];
            marks[index] = Mark::open;
            if (next == layer.inputs.size()) {
                marks[index] = Mark::done;
                order.push_back(index);
                path.pop_back();
                continue;
            }
            const std::size_t source = layer.inputs[next++].layer;
            if (source == unconnected) refuse("{}: no edge goes to its input {}", layer.describe(), next - 1);
            if (marks[source] == Mark::open) refuse("{}: it is part of a cycle", layer.describe());
            if (marks[source] == Mark::unseen) path.emplace_back(source, 0);
        }
    };
    for (const std::string_view type : {"Parameter", "Result", "ReadValue", "Assign"}) {
        for (std::size_t index = 0; index < layers.size(); ++index) {
            if (layers[index].type == type && marks[index] == Mark::unseen) visit(index);
        }
    }
    return order;
}

}  // namespace keel::ir
