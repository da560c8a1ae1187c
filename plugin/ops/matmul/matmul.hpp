#pragma once

#include "ops/elementwise/elementwise.hpp"

namespace keel {

/// With `weights`, the right operand is no input of the node. Its place is then taken by the pattern of `reshaping`,
/// and by the gain and the bias of a norm, each where there is one.
class MatMul : public Fusable {
public:
    std::shared_ptr<Fusable> clone() const override { return std::make_shared<MatMul>(*this); }
    bool takes_epilogue(const Values& inputs) const override;
    const Weights* packed_weights() const override { return weights.get(); }
    bool sums_products() const override { return true; }
    bool reads_on_host(std::size_t input) const override { return reshaping && input == 1; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// Whether it is the rows of its first input times one matrix of weights, which other nodes can join.
    bool is_layer() const { return weights && !transpose_left && !transpose_output && weights->source.matrices == 1; }

    bool transpose_left = false;
    bool transpose_right = false;
    bool transpose_output = false;  ///< the weights were the model's left operand
    bool is_grouped = false;        ///< a GroupedMatMul with no offsets, whose operands do not broadcast
    std::shared_ptr<const Weights> weights;
    Shape weights_batch;  ///< the axes before their matrices
    MatmulParams params;

    NormParams norm;

    /// A Reshape of the product that keeps its last axis, so that an epilogue may follow it.
    OperationPtr reshaping;

    /// Where the weights are those of several nodes, the columns of each. Each is an output.
    Shape column_counts;

    /// Where a Transpose follows, its order: the output is laid out so that the transposed view is dense.
    Shape output_order;

private:
    Shape right_shape(const Values& inputs) const;
    Shape product_shape(const Values& inputs) const;
};

/// Rows of a packed table. The node's one input is the indices.
class Embedding : public Operation {
public:
    /// `row` is the shape of a row, where that is no vector.
    Embedding(std::shared_ptr<const Weights> table, ElementType type, Shape row = {})
        : weights(std::move(table)), type_(type), row_(row.empty() ? Shape{weights->layout.depth} : std::move(row)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    const Weights* packed_weights() const override { return weights.get(); }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    std::shared_ptr<const Weights> weights;

private:
    ElementType type_;
    Shape row_;
};

}  // namespace keel
