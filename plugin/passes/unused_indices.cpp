#include "ops/pooling/pooling.hpp"
#include "passes/passes.hpp"

namespace keel {

void drop_unused_indices(Graph& graph) {
    const auto readers = graph.readers();
    for (Node& node : graph.nodes) {
        const auto* pool = node.as<Pool>();
        if (pool == nullptr || !pool->gives_indices || !readers[node.outputs[1]].empty()) continue;
        auto values_only = std::make_shared<Pool>(*pool);
        values_only->gives_indices = false;
        node.operation = values_only;
        node.outputs.pop_back();
    }
}

}  // namespace keel
