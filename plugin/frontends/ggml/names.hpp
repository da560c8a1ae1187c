// Names for ggml's nodes that are the same in each graph of a model, as a plan needs them.
#pragma once

#include <string>
#include <string_view>

#include "frontends/ggml/host.hpp"

namespace keel::ggml {

/// ggml names a tensor that has no name by its place in the graph, and a view of one " (view)".
inline bool is_unnamed(const ggml_tensor* tensor) {
    const std::string_view name = tensor->name;
    return name.empty() || name[0] == ' ' || name.starts_with("node_") || name.starts_with("leaf_");
}

/// Its own, or else its op and the nearest name along its first sources, such as MUL_MAT(blk.0.ffn_down.weight).
inline std::string name_of(const ggml_tensor* node) {
    if (!is_unnamed(node)) return node->name;
    const ggml_tensor* source = node;
    while (source != nullptr && is_unnamed(source)) source = source->src[0];
    if (source == nullptr) return node->name;
    const std::string_view name = source->name;
    return std::string(host().op_desc(node)) + "(" + std::string(name.substr(0, name.find(" ("))) + ")";
}

}  // namespace keel::ggml
