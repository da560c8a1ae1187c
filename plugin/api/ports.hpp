#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace keel {

inline std::vector<Port> public_ports(const std::vector<GraphPort>& ports) {
    std::vector<Port> result;
    result.reserve(ports.size());
    for (const GraphPort& port : ports) result.push_back(port.port);
    return result;
}

}  // namespace keel
