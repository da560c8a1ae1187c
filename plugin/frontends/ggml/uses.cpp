#include "frontends/ggml/uses.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "kernel_selector/weight_layout.hpp"

namespace keel::ggml {
namespace {

bool is_result(const ggml_tensor* node) {
    return !has_no_work(node) && node->view_src == nullptr;
}

/// Whether an allocator gave out the results' memory. Then only outputs outlive their readers. An RPC server does
/// not learn a buffer's usage, and there it shows in memory that is used twice.
bool reuses_memory(const ggml_cgraph& graph) {
    std::vector<std::tuple<const void*, const char*, std::size_t>> results;
    for (const ggml_tensor* node : nodes_of(graph)) {
        if (!is_result(node) || node->buffer == nullptr) continue;
        if (node->buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE) return true;
        results.emplace_back(node->buffer, static_cast<const char*>(node->data), host().nbytes(node));
    }
    std::ranges::sort(results);
    return std::ranges::adjacent_find(results, [](const auto& first, const auto& second) {
               const auto& [buffer, start, bytes] = first;
               return buffer == std::get<0>(second) && std::get<1>(second) < start + bytes;
           }) != results.end();
}

/// The results that an eval callback may look for.
TensorSet find_watched(const ggml_cgraph& graph) {
    const Watch watch = watch_of(graph);
    TensorSet watched;
    if (watch == Watch::none) return watched;
    const auto is_last_source = [&](const ggml_tensor* node) {
        return std::ranges::any_of(nodes_of(graph).back()->src, [&](const ggml_tensor* source) {
            return source != nullptr && root_of(source) == node;
        });
    };
    for (const ggml_tensor* node : nodes_of(graph)) {
        if (is_result(node) && (watch == Watch::all || is_last_source(node))) watched.insert(node);
    }
    return watched;
}

bool has_tiles(const ggml_tensor* tensor) {
    const bool is_stored = tensor->op == GGML_OP_NONE && tensor->view_src == nullptr &&
                           (tensor->flags & GGML_TENSOR_FLAG_INPUT) == 0 && tensor->buffer != nullptr;
    if (!is_stored || !is_float(type_of(tensor)) || view_of(tensor) != dense_rows(type_of(tensor), shape_of(tensor)))
        return false;
    const bool is_one_matrix = tensor->ne[2] == 1 && tensor->ne[3] == 1;
    return tensor->ne[0] > 0 && tensor->ne[0] % packed_depth_step == 0 && tensor->ne[1] >= packed_columns &&
           (is_one_matrix || tensor->ne[1] % packed_columns == 0);
}

bool reads_as_weights(const ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    const bool has_whole_tiles = weights->ne[1] % packed_columns == 0;
    if (node->op == GGML_OP_GET_ROWS) return has_whole_tiles && weights->ne[2] == 1 && weights->ne[3] == 1;
    return node->op == GGML_OP_MUL_MAT || (node->op == GGML_OP_MUL_MAT_ID && has_whole_tiles);
}

}  // namespace

bool overlap(const ggml_tensor* first, const ggml_tensor* second) {
    const auto start = [](const ggml_tensor* tensor) { return std::bit_cast<std::uintptr_t>(tensor->data); };
    return first->buffer == second->buffer && start(first) < start(second) + host().nbytes(second) &&
           start(second) < start(first) + host().nbytes(first);
}

int count_uses(const ggml_cgraph& graph, const ggml_tensor* node) {
    if (graph.use_counts == nullptr || graph.visited_hash_set.size == 0) return -1;
    const std::size_t place = ggml_hash_find(&graph.visited_hash_set, node);
    return place != GGML_HASHSET_FULL && ggml_bitset_get(graph.visited_hash_set.used, place) ? graph.use_counts[place]
                                                                                             : -1;
}

Watch watch_of(const ggml_cgraph& graph) {
    // The scheduler numbers its splits, and a graph that a program built has leaves. Of the rest, a view has no size.
    if (graph.uid != 0 || graph.n_leafs != 0) return Watch::none;
    return graph.size == 0 ? Watch::all : Watch::last_sources;
}

TensorSet find_outputs(const ggml_cgraph& graph) {
    std::unordered_map<const ggml_tensor*, int> uses;
    for (const ggml_tensor* node : nodes_of(graph)) {
        for (const ggml_tensor* source : node->src) ++uses[source];
    }
    const bool keeps_all = !reuses_memory(graph);
    TensorSet outputs = find_watched(graph);
    for (const ggml_tensor* node : nodes_of(graph)) {
        // A cast is its own second source.
        const bool is_last = uses[node] == (node->src[1] == node ? 1 : 0);
        if (keeps_all || is_last || (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 ||
            uses[node] != count_uses(graph, node))
            outputs.insert(root_of(node));
    }
    // Nothing can read a result whose memory a later one has taken, and outputs are written in any order.
    const auto nodes = nodes_of(graph);
    for (auto node = nodes.begin(); !keeps_all && node != nodes.end(); ++node) {
        const auto replaces = [&](const ggml_tensor* later) { return is_result(later) && overlap(*node, later); };
        if (is_result(*node) && outputs.contains(*node) && std::any_of(node + 1, nodes.end(), replaces))
            outputs.erase(*node);
    }
    return outputs;
}

WeightUses find_weight_uses(const ggml_cgraph& graph) {
    WeightUses found;
    TensorSet others;
    for (const ggml_tensor* node : nodes_of(graph)) {
        if (has_no_work(node)) continue;
        others.insert(root_of(node));
        for (std::size_t i = 0; i < GGML_MAX_SRC; ++i) {
            const ggml_tensor* source = node->src[i];
            if (source == nullptr) continue;
            const bool is_weights = i == 0 && reads_as_weights(node) && has_tiles(source);
            (is_weights ? found.packable : others).insert(root_of(source));
            if (is_weights && node->op != GGML_OP_GET_ROWS) found.multiplied.insert(source);
        }
    }
    std::erase_if(found.packable, [&](const ggml_tensor* tensor) { return others.contains(tensor); });
    return found;
}

}  // namespace keel::ggml
