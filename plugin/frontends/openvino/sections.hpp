// Checks on a whole IR file, made before any layer is built.
#pragma once

#include <map>

#include "frontends/openvino/topology.hpp"

namespace keel::ir {

using Names = std::initializer_list<std::string_view>;

/// Refuses any other child. Only the first of `single` would be read, so a second is refused too.
void check_children(const pugi::xml_node& parent, Names single, Names repeated);

/// Refuses one that is given twice.
std::map<std::string, std::string> read_attributes(const pugi::xml_node& data);

/// Refuses each XML element that Keel would not act on, unless it only describes the model.
void check_sections(const pugi::xml_node& net);

/// Refuses the model if any of the layers in `order` is an op that Keel lacks, and names every such op.
/// Then checks the sections of those layers.
void check_ops(const std::vector<XmlLayer>& layers, const std::vector<std::size_t>& order);

}  // namespace keel::ir
