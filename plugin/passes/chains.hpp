// Const -> [Gather from a codebook] -> Convert -> [Subtract] -> [Multiply], with views and casts before and after,
// read back into codes, zero points and scales.
#pragma once

#include "graph/graph.hpp"

namespace keel {

struct Chain {
    ValueId codes = 0;
    std::optional<ValueId> codebook;
    std::optional<ValueId> zeros;
    std::optional<ValueId> scales;
    float factor = 1;  ///< a power of two beside the scales, such as the 1/64 of MXINT8

    /// The results of reshapes, transposes and slices, the last first: those before the arithmetic, and those after.
    std::vector<ValueId> views_of_codes;
    std::vector<ValueId> views;

    auto operator<=>(const Chain&) const = default;
};

/// A constant in no known form is its own codes.
Chain read_chain(Graph& graph, ValueId value);

/// What one of a chain's views makes of `source`. Nothing, where strides cannot express that.
std::optional<TensorView> follow_view(const Graph& graph, ValueId result, const TensorView& source);

}  // namespace keel
