#include "ops/quantised/integer_product.hpp"

#include "base/errors.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using Input = IntegerConvolutionInput;
constexpr std::size_t image_rank = image_axes + 2;

/// Rows [..., K] as the pixels of an image.
TensorRef as_pixels(Lowering& lowering, TensorRef rows) {
    if (rows.view.rank() > image_rank)
        rows = lowering.reshape(rows, {rows.view.block_count(1), rows.view.inner_size()});
    while (rows.view.rank() < image_rank) rows.view = rows.view.with_new_axis(0);
    return rows;
}

/// [batch..., rows, columns] as [rows, batch * columns].
TensorRef side_by_side(Lowering& lowering, const TensorRef& matrices, const Shape& batch) {
    const std::int64_t rows = matrices.view.inner_size(1);
    const std::int64_t columns = matrices.view.inner_size();
    const TensorRef stack =
        lowering.reshape(broadcast(matrices, joined({batch, {rows, columns}})), {element_count(batch), rows, columns});
    return lowering.reshape(stack.viewed(stack.view.permuted({1, 0, 2})), {rows, element_count(batch) * columns});
}

}  // namespace

Values IntegerProduct::operands_of_form(const Values& inputs) const {
    return {inputs[Input::image], weights ? Value{.known_shape = weights_shape} : inputs[Input::filters]};
}

std::vector<Shape> IntegerProduct::output_shapes(const Values& inputs) const {
    const Shape& zero = inputs[Input::zero].shape();
    if (!shapes_agree(zero, Shape(zero.size(), 1)))
        refuse("the zero point of its input has shape {}, and must be one number", shape_text(zero));
    const Shape shape = form->output_shapes(operands_of_form(inputs))[0];
    if (!weights) {
        const Shape& right = inputs[Input::filters].shape();
        const Shape& zeros = inputs[Input::filter_zeros].shape();
        if (right.size() < 2 || !shapes_agree(broadcast_shapes(right, zeros), right))
            refuse("zero points {} do not fit weights {}", shape_text(zeros), shape_text(right));
    }
    return {broadcast_with_operands(shape, inputs)};
}

/// Each matrix of a batch is a group of one convolution.
TensorRef IntegerProduct::multiply_batches(Lowering& lowering, const Values& inputs, const Shape& shape) const {
    const Shape batch = sizes_between(shape, 0, shape.size() - (inputs[Input::image].rank() > 1 ? 2 : 1));
    const std::int64_t groups = element_count(batch);
    const TensorRef left = side_by_side(lowering, inputs[Input::image].tensor, batch);
    const TensorRef zeros = broadcast(inputs[Input::filter_zeros].tensor, joined({batch, {1, shape.back()}}));
    const TensorRef result = lowering.allocate(ElementType::i32, {left.view.sizes[0], groups, shape.back()});
    lowering.emit(
        {.params = IntegerConvolutionParams{{.groups = groups}}},
        {as_pixels(lowering, left), lowering.reshape(inputs[Input::zero].tensor, {1}),
         side_by_side(lowering, inputs[Input::filters].tensor, batch), lowering.reshape(zeros, {zeros.view.count()})},
        as_pixels(lowering, lowering.reshape(result, {left.view.sizes[0], zeros.view.count()})));
    return lowering.reshape(result.viewed(result.view.permuted({1, 0, 2})), shape);
}

TensorRef IntegerProduct::multiply(Lowering& lowering, const Values& inputs, const Shape& shape, ElementType stored,
                                   const Expression& epilogue) const {
    const auto* convolution = dynamic_cast<const Convolution*>(form.get());
    if (convolution == nullptr && !weights && inputs[Input::filters].rank() > 2)
        return multiply_batches(lowering, inputs, shape);
    const auto image_of = [&](const TensorRef& tensor) {
        return convolution != nullptr ? as_image(tensor) : as_pixels(lowering, tensor);
    };
    TensorRef left = inputs[Input::image].tensor;
    if (convolution == nullptr && dynamic_cast<const MatMul&>(*form).transpose_left && left.view.rank() > 1)
        left.view = left.view.with_last_axes_swapped();
    std::vector<TensorRef> tensors = {image_of(left), lowering.reshape(inputs[Input::zero].tensor, {1})};

    if (!weights && convolution == nullptr) {
        tensors.push_back(inputs[Input::filters].tensor);
        tensors.push_back(
            lowering.reshape(broadcast(inputs[Input::filter_zeros].tensor, {1, shape.back()}), {shape.back()}));
    } else if (!weights) {
        const TensorRef& filters = inputs[Input::filters].tensor;
        const TensorView by_column = convolution->by_column(filters.view);
        const TensorRef matrix = lowering.reshape(
            filters.viewed(by_column), {shape[1], element_count(sizes_between(by_column.sizes, 2, by_column.rank()))});
        TensorRef zeros = broadcast(inputs[Input::filter_zeros].tensor, filters.view.sizes);
        zeros.view = convolution->by_column(zeros.view);
        while (zeros.view.rank() > 2) zeros.view = zeros.view.without_axis(2);
        tensors.push_back(matrix.viewed(matrix.view.with_last_axes_swapped()));
        tensors.push_back(lowering.reshape(zeros, {shape[1]}));
    }
    std::vector<TensorRef> operands;
    if (!epilogue.terms.empty()) append_operands(operands, inputs, shape);
    for (const TensorRef& operand : operands) tensors.push_back(image_of(operand));

    TensorRef result =
        convolution != nullptr ? allocate_channels_last(lowering, stored, shape) : lowering.allocate(stored, shape);
    const WindowParams window =
        convolution != nullptr ? convolution->geometry(operands_of_form(inputs)).window : WindowParams{};
    lowering.emit({.params = IntegerConvolutionParams{window}, .expression = epilogue}, tensors, image_of(result),
                  weights);
    return result;
}

void IntegerProduct::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape shape = form->output_shapes(operands_of_form(inputs))[0];
    if (shape == outputs[0].shape()) {
        outputs[0].tensor = multiply(lowering, inputs, shape, storage_type(outputs[0].type), expression);
        return;
    }
    lower_epilogue(lowering, expression, multiply(lowering, inputs, shape, ElementType::f32, {}), inputs, outputs);
}

}  // namespace keel
