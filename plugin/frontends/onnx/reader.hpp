// Reads an .onnx file.
#pragma once

#include "graph/graph.hpp"

namespace keel::onnx {

/// The weights stay in the file and in its external files, which are mapped. Throws InputError with the file, the node
/// and the cause.
Graph read(const os::Path& path, const FoldingBudget& budget = FoldingBudget());

/// For each node of the main graph, its name and whether Keel takes it.
std::vector<std::pair<std::string, bool>> survey_file(const os::Path& path);

}  // namespace keel::onnx
