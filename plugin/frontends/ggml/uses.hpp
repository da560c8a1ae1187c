// What a graph does with its tensors as a whole.
#pragma once

#include <span>
#include <unordered_set>

#include "frontends/ggml/tensors.hpp"

namespace keel::ggml {

using TensorSet = std::unordered_set<const ggml_tensor*>;

inline std::span<ggml_tensor* const> nodes_of(const ggml_cgraph& graph) {
    return {graph.nodes, static_cast<std::size_t>(graph.n_nodes)};
}

bool overlap(const ggml_tensor* first, const ggml_tensor* second);

/// By all splits of the whole graph. -1 where the host does not say.
int count_uses(const ggml_cgraph& graph, const ggml_tensor* node);

/// What the host may read besides a graph's outputs. For an eval callback, the scheduler runs views of its graph,
/// each up to a node that the callback asked for. The callback then reads that node, its sources, or anything else.
enum class Watch {
    none,
    last_sources,  ///< on an RPC server, which is not told whether a graph was such a view
    all,
};
Watch watch_of(const ggml_cgraph& graph);

/// The roots that the host may read afterwards. The others never need to reach its memory.
TensorSet find_outputs(const ggml_cgraph& graph);

/// The tensors that are only ever read whole, as the weights of a matmul or as a table of rows.
/// `multiplied` are those of the first kind.
struct WeightUses {
    TensorSet packable;
    TensorSet multiplied;
};
WeightUses find_weight_uses(const ggml_cgraph& graph);

}  // namespace keel::ggml
