// Decides which nodes of a graph Keel takes, and in which region.
#pragma once

#include "hosts/onnxruntime/graphs.hpp"

namespace keel::ort {

using NodeNumbers = std::vector<std::size_t>;

struct Partition {
    std::vector<NodeNumbers> regions;
    Names reasons;  ///< for each node, why it stays with the host. Empty where Keel takes it

    /// What the regions read from outside. Keel often knows more of a shape than the host does.
    std::map<std::string, onnx::ValueInfo> inputs;
};

/// Each node goes into the first region that can have its inputs, which gives the fewest regions and no cycle.
/// `outputs` are the graph's, and `taken` are the nodes that a provider has already.
Partition partition(const HostModel& model, const Names& outputs, const NodeNumbers& taken, bool is_body);

/// For a model of one If, Loop or Scan. The host offers a body before its node, and a node is lost to Keel once any of
/// its body has been claimed.
bool is_likely_taken_whole(const HostModel& model);

}  // namespace keel::ort
