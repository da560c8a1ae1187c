#include "ops/matmul/matmul.hpp"

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// A vector becomes a matrix with a new axis at `vector_axis`, and is never transposed.
TensorView as_matrices(const TensorView& view, bool transpose, std::size_t vector_axis) {
    if (view.rank() == 0) refuse("an operand is a scalar");
    if (view.rank() == 1) return view.with_new_axis(vector_axis);
    return transpose ? view.with_last_axes_swapped() : view;
}

Shape as_matrices(const Shape& shape, bool transpose, std::size_t vector_axis) {
    return as_matrices(TensorView{.sizes = shape, .strides = shape}, transpose, vector_axis).sizes;
}

Shape batch_of(const Shape& matrices) {
    return {matrices.begin(), matrices.end() - 2};
}

Shape with_matrix(Shape batch, std::int64_t rows, std::int64_t columns) {
    batch.insert(batch.end(), {rows, columns});
    return batch;
}

}  // namespace

Shape MatMul::right_shape(const Values& inputs) const {
    return weights ? with_matrix(weights_batch, weights->layout.depth, weights->layout.columns / params.results)
                   : inputs[1].shape();
}

bool MatMul::takes_epilogue(const Values& inputs) const {
    const auto is_matrices = [](const Value& value) { return value.known_shape && value.rank() >= 2; };
    // An operand could broadcast a single packed column, which a kernel cannot.
    return is_float(inputs[0].type) && is_matrices(inputs[0]) && !transpose_output &&
           (weights ? weights->layout.columns > 1 : is_matrices(inputs[1]));
}

Shape MatMul::product_shape(const Values& inputs) const {
    const Shape given_right = right_shape(inputs);
    const Shape left = as_matrices(inputs[0].shape(), transpose_left, 0);
    const Shape right = as_matrices(given_right, transpose_right, 1);
    if (!common_size(left.back(), right[right.size() - 2])) {
        refuse("shapes {} and {} do not multiply", shape_text(left), shape_text(right));
    }
    if (is_grouped && (left.size() != 3 || right.size() != 3 || !common_size(left[0], right[0])))
        refuse("with no offsets, shapes {} and {} must be stacks of as many matrices", shape_text(left),
               shape_text(right));
    Shape shape = broadcast_shapes(batch_of(left), batch_of(right));
    if (inputs[0].rank() > 1) shape.push_back(left[left.size() - 2]);
    if (given_right.size() > 1) shape.push_back(right.back());
    if (transpose_output && inputs[0].rank() > 1) std::swap(shape.back(), shape[shape.size() - 2]);
    return reshaping ? reshaping->output_shapes({{inputs[0].type, shape}, inputs[1]})[0] : shape;
}

std::vector<Shape> MatMul::output_shapes(const Values& inputs) const {
    Shape shape = broadcast_with_operands(product_shape(inputs), inputs);
    if (column_counts.empty()) return {shape};
    std::vector<Shape> shapes;
    for (const std::int64_t columns : column_counts) {
        shape.back() = columns;
        shapes.push_back(shape);
    }
    return shapes;
}

void MatMul::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    Value whole = outputs[0];
    if (!column_counts.empty()) whole.known_shape->back() = weights->layout.columns;
    const TensorRef result = outputs[0].tensor = lowering.allocate_for(whole, output_order);
    std::int64_t first_column = 0;
    for (std::size_t i = 0; i < column_counts.size(); first_column += column_counts[i++])
        outputs[i].tensor = result.viewed(result.view.sliced(whole.rank() - 1, first_column, column_counts[i]));

    TensorRef source = inputs[0].tensor;
    if (reshaping) {
        Shape rows = product_shape(inputs);
        rows.back() = weights->layout.depth;
        source = lowering.reshape(source, rows);
    }

    TensorView output = result.view;
    if (transpose_output && inputs[0].rank() > 1) output = output.with_last_axes_swapped();
    if (right_shape(inputs).size() == 1) output = output.with_new_axis(output.rank());
    if (inputs[0].rank() == 1) output = output.with_new_axis(output.rank() - 1);
    const Shape batch = batch_of(output.sizes);

    const TensorView left = as_matrices(source.view, transpose_left, 0);
    std::vector<TensorRef> tensors = {
        source.viewed(left.broadcast_to(with_matrix(batch, output.inner_size(1), left.inner_size())))};
    if (!weights) {
        const TensorView right = as_matrices(inputs[1].tensor.view, transpose_right, 1);
        tensors.push_back(
            inputs[1].tensor.viewed(right.broadcast_to(with_matrix(batch, left.inner_size(), output.inner_size()))));
    }
    for (std::size_t i = reshaping ? 2 : 1; weights && i < own_inputs(inputs.size()); ++i) {
        const TensorRef row = lowering.reshape(inputs[i].tensor, {weights->layout.depth});
        tensors.push_back(row.viewed(row.view.broadcast_to(tensors[0].view.sizes)));
    }
    MatmulParams all_params = params;
    if (weights && weights->source.matrices > 1) {
        all_params.experts = weights->source.matrices;
        all_params.expert_bytes = static_cast<std::int64_t>(weights->layout.bytes());
        const TensorRef ids = TensorRef::from_integers(ElementType::i32, with_matrix(weights_batch, 1, 1),
                                                       counting(all_params.experts).integers());
        tensors.push_back(broadcast(ids, with_matrix(batch, 1, 1)));
    }
    all_params.norm = norm;
    append_operands(tensors, inputs, output.sizes);
    lowering.emit({.params = matmul_params(weights != nullptr, all_params), .expression = expression}, tensors,
                  result.viewed(output), weights);
}

std::vector<Shape> Embedding::output_shapes(const Values& inputs) const {
    return {joined({inputs[0].shape(), row_})};
}

void Embedding::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& indices = inputs[0].tensor;
    const TensorRef& output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
    lowering.emit({.params = EmbeddingParams{}}, {indices.viewed(indices.view.with_new_axis(indices.view.rank()))},
                  lowering.reshape(output, joined({indices.view.sizes, {weights->layout.depth}})), weights);
}

}  // namespace keel
