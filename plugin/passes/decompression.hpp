// Turns a chain into weights to pack, with no element of it computed.
#pragma once

#include "ops/convolution/convolution.hpp"
#include "passes/chains.hpp"

namespace keel {

/// How a constant is read as matrices: in the shape [matrices, rows, columns], with K along its rows or its columns.
struct MatrixForm {
    Shape shape;
    bool depth_is_last = true;

    auto operator<=>(const MatrixForm&) const = default;
};

/// Null, where no decoder reads the chain in that form.
std::shared_ptr<const Weights> as_matrices(Graph& graph, const Chain& chain, const MatrixForm& form);
std::shared_ptr<const Weights> as_filters(Graph& graph, const Chain& chain, const Convolution& convolution);

}  // namespace keel
