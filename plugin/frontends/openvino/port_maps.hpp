// Reads If, Loop and TensorIterator, whose port maps tie the layer's ports to the Parameters and Results of its bodies.
#pragma once

#include "frontends/openvino/layer.hpp"
#include "frontends/openvino/topology.hpp"
#include "graph/graph.hpp"

namespace keel::ir {

/// `read_body` builds the graph of a section such as <body>.
OperationPtr read_control_flow(const XmlLayer& xml, const Layer& layer,
                               const std::function<Graph(const pugi::xml_node&)>& read_body);

}  // namespace keel::ir
