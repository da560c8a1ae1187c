// Matmuls whose right operand is chosen by an id, and the sorting of rows by their ids.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Adds an integer literal, and gives its term.
inline int whole_number(Expression& expression, ElementType type, std::int64_t value) {
    return expression.add({.op = ScalarOp::literal, .type = type, .integer = value});
}

/// The inputs are rows [..., M, K] and ids [..., 1, 1], and without `weights` the matrices [experts, N, K].
/// An id of -1 gives zeros.
class ExpertMatMul : public Operation {
public:
    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::f32;
    }
    const Weights* packed_weights() const override { return weights.get(); }
    bool sums_products() const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    std::shared_ptr<const Weights> weights;  ///< of the first expert. The others follow it
    std::int64_t experts = 0;
};

/// Rows that have the same id go into the same tiles, so that an expert's weights are read once for each tile.
/// The count of tiles is a bound that holds for any ids. Those left over, and the last one, have an id of -1.
class ExpertTiles : public Operation {
public:
    /// Its input is the id of each row. Its outputs are, for each row, the row of all tiles that it goes to; the id of
    /// each tile, as [tiles, 1, 1]; and for each row of the tiles, the row that went there, or 0.
    enum Output { places, tile_ids, sources };

    ExpertTiles(std::int64_t row_count, std::int64_t expert_count);

    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override {
        return {{rows}, {tiles, 1, 1}, {tiles * tile_rows}};
    }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    std::int64_t rows;
    std::int64_t experts;
    std::int64_t tile_rows;  ///< 1 where too few rows share an expert for sorting to pay
    std::int64_t tiles;
};

}  // namespace keel
