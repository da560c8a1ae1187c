// Reads OpenVINO IR, versions 10 and 11.
#pragma once

#include "graph/graph.hpp"

namespace keel::ir {

/// `path` is the .xml, or its folder. The weights are mapped from `weights`, or from the .bin beside the .xml. Throws
/// InputError with the file, node and cause.
Graph read(const os::Path& path, const os::Path& weights = {}, FoldingBudget budget = FoldingBudget());
Graph read(const ModelInMemory& model);

/// For each layer that the Results need, its name and whether Keel takes it. It goes on past one that it refuses, with
/// the types and shapes that the layer's ports state.
using Survey = std::vector<std::pair<std::string, bool>>;
Survey survey(const os::Path& path);
Survey survey(const ModelInMemory& model);

inline os::Path weights_beside(os::Path xml) {
    return xml.replace_extension(".bin");
}

}  // namespace keel::ir
