// The host's graphs, in the form that the ONNX front end reads.
#pragma once

#include "frontends/onnx/model.hpp"
#include "hosts/onnxruntime/host.hpp"

namespace keel::ort {

using Names = std::vector<std::string>;

/// Some of the host's nodes as a model. Its inputs are all that they read and do not make, but for the constants.
/// Its outputs are left to the caller, and `value_info` has every tensor of the nodes.
struct HostModel {
    onnx::ModelProto proto;
    std::vector<Names> reads;  ///< for each node, its inputs and what its subgraphs read from outside

    /// The owner of each large constant that was not copied. Those last only until the host's call returns.
    std::weak_ptr<const void> borrowed;
};

enum class Constants { borrowed, copied };

/// `graph` holds the nodes, or is a subgraph of theirs.
HostModel read_nodes(const Host& host, const OrtGraph* graph, const std::vector<const OrtNode*>& nodes,
                     Constants constants = Constants::borrowed);

/// Each comes after those that it reads.
std::vector<const OrtNode*> nodes_of(const Host& host, const OrtGraph* graph);

/// One that is left out has an empty name.
Names names_of(const Host& host, const std::vector<const OrtValueInfo*>& values);

/// The nodes of a graph, and those of its subgraphs.
std::vector<const onnx::NodeProto*> all_nodes(const onnx::GraphProto& graph);

}  // namespace keel::ort
