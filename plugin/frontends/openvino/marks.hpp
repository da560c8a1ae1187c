// Writes OpenVINO's own precision marks into a copy of an IR.
#pragma once

#include <set>

#include "graph/graph.hpp"

namespace keel::ir {

/// Copies the files that `graph` was read from to `xml` and the .bin beside it, with a mark on each layer named.
void write_marked_copy(const Graph& graph, const std::set<std::string>& layers, const os::Path& xml);

}  // namespace keel::ir
