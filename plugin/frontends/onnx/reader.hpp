// Reads an .onnx file.
#pragma once

#include "graph/graph.hpp"

namespace keel::onnx {

/// The weights stay in the file and in its external files, which are mapped. Throws InputError with the file, the node
/// and the cause.
Graph read(const os::Path& path, const FoldingBudget& budget = FoldingBudget());

}  // namespace keel::onnx
