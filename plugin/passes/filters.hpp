// A convolution's constant filters, seen as the matrix that is packed.
#pragma once

#include "graph/graph.hpp"
#include "ops/convolution/convolution.hpp"

namespace keel {

/// `tensor` holds codes, scales or zero points, and has the shape from which `views` make the filters, the last first.
/// It becomes [N, taps, channels], or [N, K] where either is 1. Nothing, where strides cannot express that.
std::optional<TensorRef> as_filter_matrix(const Graph& graph, const Convolution& convolution,
                                          const std::vector<ValueId>& views, TensorRef tensor);

}  // namespace keel
