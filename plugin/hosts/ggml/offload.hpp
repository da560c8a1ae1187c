// Products whose weights stay in host memory. The host copies those into its compute buffer for each graph.
#pragma once

#include "hosts/ggml/memory.hpp"

namespace keel::ggml {

/// The tokens of a node, from which it gains more by the device than the copy of its weights costs.
/// GGML_OP_OFFLOAD_MIN_BATCH sets it, as it does for llama.cpp's own backends.
std::int64_t least_tokens_offloaded();

/// The tokens that share one reading of the node's weights.
std::int64_t tokens_of(const ggml_tensor* node);

/// Packs a graph's copies of weights, before each run of it, into a buffer that all graphs share.
/// The copies stay as they are: the host may read one again, and of experts it writes only those that are used.
class CopiedWeights {
public:
    /// Makes room for those of the graph that a prompt multiplies, where the device has it.
    void reserve(const ggml_cgraph& graph, Device& device);

    /// Where the weights will lie, with their part set in `layout`. Null where they are to be read as they are.
    std::shared_ptr<const Storage> add(const ggml_tensor* tensor, WeightLayout& layout, Device& device);

    void enqueue(Queue& queue) const;

private:
    struct Run {
        std::unique_ptr<Task> task;
        Bindings bindings;
    };

    std::map<const ggml_tensor*, std::size_t> offsets_;  ///< only while the graph is translated
    std::vector<Run> runs_;
};

}  // namespace keel::ggml
