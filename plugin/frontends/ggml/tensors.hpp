// ggml's tensors as Keel's views.
#pragma once

#include <bit>
#include <map>

#include "base/blocks.hpp"
#include "base/elements.hpp"
#include "base/view.hpp"
#include "frontends/ggml/host.hpp"
#include "ops/copy/copies.hpp"

namespace keel::ggml {

/// By the host's own numbers. `connect_to_host` finds them.
const std::map<ggml_type, ElementType>& known_types();

inline ElementType type_of(const ggml_tensor* tensor) {
    return known_types().at(tensor->type);
}

/// Outermost first, so the reverse of `ne`.
inline Shape shape_of(const ggml_tensor* tensor) {
    return {tensor->ne[3], tensor->ne[2], tensor->ne[1], tensor->ne[0]};
}

/// The tensor that owns the memory.
inline const ggml_tensor* root_of(const ggml_tensor* tensor) {
    return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

/// Whether its type is known, and a view can say where its elements lie.
bool has_view(const ggml_tensor* tensor);

/// Counted from the start of its root.
TensorView view_of(const ggml_tensor* tensor);

bool broadcasts_to(const Shape& shape, const Shape& target);

/// Each axis as two: how often a tensor of shape `smaller` repeats along it, and that tensor's own size.
TensorView in_repeats(const TensorView& view, const Shape& smaller);

/// A view repeated to fill `shape`, with the axes of `in_repeats`.
TensorView repeated(const TensorView& view, const Shape& shape);

/// The first byte that a view reaches, and the one past its last.
std::pair<std::size_t, std::size_t> reach_of(const TensorView& view);

inline float real_parameter(const ggml_tensor* node, std::size_t index) {
    return std::bit_cast<float>(node->op_params[index]);
}

/// Whether a node only names memory, or is not to be computed.
bool has_no_work(const ggml_tensor* node);

}  // namespace keel::ggml
