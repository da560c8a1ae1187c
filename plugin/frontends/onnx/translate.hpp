// From an ONNX model to the graph. The file reader and the execution provider both come through here.
#pragma once

#include "frontends/onnx/model.hpp"
#include "graph/graph.hpp"

namespace keel::onnx {

/// The graph's ports are the model's, in order, less the inputs that are initializers. A node keeps its name, and one
/// with none takes that of its first output. Throws InputError with the node and the cause.
/// Rules build on the sizes that they know, so other shapes need another translation, with `inputs` for the stated
/// ones.
Graph translate(const ModelProto& model, const FoldingBudget& budget = FoldingBudget(),
                const std::vector<GraphPort>& inputs = {});

/// What Keel can make of each node of the main graph.
struct Survey {
    std::vector<std::string> names;    ///< of each node, as the graph would have them
    std::vector<std::string> reasons;  ///< for each node, in the model's order. Empty where Keel runs it

    /// The type and shape that Keel finds for each tensor that it can hold, with no elements.
    std::map<std::string, Value> values;
};

/// Goes on past a node that it refuses, with the types and shapes that `value_info` states for its outputs.
Survey survey(const ModelProto& model);

}  // namespace keel::onnx
