// Checks on a whole IR file, made before any layer is built.
#pragma once

#include "frontends/openvino/topology.hpp"

namespace keel::ir {

/// Refuses each XML element that Keel would not act on, unless it only describes the model.
void check_sections(const pugi::xml_node& net);

/// Refuses the model if any of the layers in `order` is an op that Keel lacks, and names every such op.
/// Then checks the sections of those layers.
void check_ops(const std::vector<XmlLayer>& layers, const std::vector<std::size_t>& order);

}  // namespace keel::ir
