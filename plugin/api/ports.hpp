#pragma once

#include <algorithm>
#include <vector>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "graph/graph.hpp"

namespace keel {

inline std::vector<Port> public_ports(const std::vector<GraphPort>& ports) {
    std::vector<Port> result;
    result.reserve(ports.size());
    for (const GraphPort& each : ports) {
        Port& port = result.emplace_back(each.port);
        if (port.shape && port.bounds.empty()) port.bounds.assign(port.shape->begin(), port.shape->end());
    }
    return result;
}

/// By a tensor's name, or else by that of its layer.
inline std::optional<std::size_t> find_port(const Graph& graph, const std::vector<GraphPort>& ports,
                                            const std::string& name) {
    auto port = std::ranges::find_if(
        ports, [&](const GraphPort& each) { return std::ranges::count(each.port.names, name) != 0; });
    if (port == ports.end())
        port = std::ranges::find(ports, name, [&](const GraphPort& each) { return graph.producer(each.value).name; });
    return port == ports.end() ? std::nullopt : std::optional(static_cast<std::size_t>(port - ports.begin()));
}

inline std::string port_names(const std::vector<GraphPort>& ports) {
    std::vector<std::string> names;
    names.reserve(ports.size());
    for (const GraphPort& port : ports) names.push_back("'" + port.port.name + "'");
    return names.empty() ? "none" : join(names, ", ");
}

inline std::size_t input_named(const Graph& graph, const std::string& name) {
    const auto index = find_port(graph, graph.inputs, name);
    if (!index) refuse("{}: there is no input '{}': the model has {}", graph.path, name, port_names(graph.inputs));
    return *index;
}

}  // namespace keel
