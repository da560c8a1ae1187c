#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Runs of rows, each through a matrix of its own. The inputs are the rows [T, K], without `weights` the matrices
/// [G, N, K], and the end of each run [G]. Rows after the last run give zeros.
class GroupedMatMul : public Operation {
public:
    const Weights* packed_weights() const override { return weights.get(); }
    bool sums_products() const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    std::shared_ptr<const Weights> weights;

private:
    Shape matrices_shape(const Values& inputs) const;

    /// `rows` is [tiles, rows of a tile, K], and `ids` has the matrix of each tile.
    TensorRef multiply(Lowering& lowering, const Values& inputs, const TensorRef& rows, const TensorRef& ids) const;
};

}  // namespace keel
