#include "ops/convolution/convolution.hpp"

#include "base/errors.hpp"

namespace keel {
namespace {

/// A 1 x 1 window over a few pixels, as in squeeze-and-excitation, only streams its filters, and matmuls do that best.
/// Beside quantised weights they would also quantise the pixels.
bool is_small_layer(const WindowParams& window, const Shape& shape, const Weights* weights) {
    constexpr std::int64_t most_pixels = 8;
    return window == WindowParams{} && weights != nullptr && !weights->layout.is_quantised() &&
           element_count(shape) <= most_pixels * shape[1];
}

}  // namespace

TensorView Convolution::by_column(const TensorView& filters) const {
    return (form_.is_grouped ? filters : filters.with_new_axis(0)).with_axis_last(form_.is_transposed ? 1 : 2);
}

void Convolution::add_transposed_axis(Geometry& geometry, std::size_t axis, std::int64_t taps,
                                      const Values& inputs) const {
    std::int64_t& output_size = geometry.shape.emplace_back(dynamic_dim);
    if (form_.has_output_sizes) {
        if (!inputs[sizes_input()].has_data()) return;
        const Shape sizes = inputs[sizes_input()].integers();
        if (sizes.size() != window_.rank() || sizes[axis] < 0)
            refuse("the output's sizes are {}, and must be {} that are not negative", shape_text(sizes),
                   window_.rank());
        output_size = element_count({sizes[axis]});
    }
    const std::int64_t size = inputs[0].shape()[axis + 2];
    if (size == dynamic_dim || taps == dynamic_dim) return;
    WindowAxis& window = geometry.window.axes[image_axes - window_.rank() + axis] = window_.stated(axis, taps);
    const std::int64_t whole = (size - 1) * window.stride + window.span() + form_.output_padding[axis];
    if (!form_.has_output_sizes) {
        output_size = whole - window.pad_begin - window.pad_end;
        if (output_size < 0) refuse("the pads of axis {} are more than its {} outputs", axis + 2, whole);
    } else if (window_.pads_itself()) {
        // OpenVINO gives the odd pad to the other end than in a plain convolution.
        window_.share_padding(window, whole - output_size);
        std::swap(window.pad_begin, window.pad_end);
    }
}

Convolution::Geometry Convolution::geometry(const Values& inputs) const {
    const Shape& image = inputs[0].shape();
    const Shape& given = weights ? weights_shape : inputs[1].shape();
    window_.require_image(image);
    if (!fits_filters(given)) refuse("the filters have shape {}, and need rank {}", shape_text(given), filter_rank());
    const Shape filters = by_column({.sizes = given, .strides = given}).sizes;
    if (filters[0] == 0) refuse("the filters have no groups");
    if (const std::int64_t channels = product_of({filters[0], filters.back()}); !common_size(image[1], channels))
        refuse("the input has {} channels, and filters {} take {}", image[1], shape_text(given), channels);

    Geometry result{{.groups = filters[0], .is_transposed = form_.is_transposed},
                    {image[0], product_of({filters[0], filters[1]})}};
    for (std::size_t axis = 0; axis < window_.rank(); ++axis) {
        const std::int64_t taps = filters[axis + 2];
        if (form_.is_transposed) {
            add_transposed_axis(result, axis, taps, inputs);
        } else if (result.shape.emplace_back(window_.output_size(axis, taps, image[axis + 2])) != dynamic_dim) {
            result.window.axes[image_axes - window_.rank() + axis] = window_.over(axis, taps, image[axis + 2]);
        }
    }
    return result;
}

std::vector<Shape> Convolution::output_shapes(const Values& inputs) const {
    return {broadcast_with_operands(geometry(inputs).shape, inputs)};
}

void Convolution::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const auto [window, shape] = geometry(inputs);
    std::vector<TensorRef> tensors = {as_image(inputs[0].tensor)};
    if (!weights) {
        const TensorView filters = by_column(inputs[1].tensor.view);
        const TensorRef matrix =
            lowering.reshape(inputs[1].tensor.viewed(filters), {shape[1], window.taps() * filters.inner_size()});
        tensors.push_back(matrix.viewed(matrix.view.with_last_axes_swapped()));
    }
    KernelDesc op{.params = ConvolutionParams{window, params.left_is_constant, params.right_is_constant}};
    if (is_small_layer(window, shape, weights.get())) op.params = matmul_params(true, params);
    const bool is_fused = shape == outputs[0].shape();
    if (is_fused) {
        op.expression = expression;
        std::vector<TensorRef> operands;
        append_operands(operands, inputs, shape);
        for (const TensorRef& operand : operands) tensors.push_back(as_image(operand));
    }
    const ElementType type = storage_type(is_fused ? outputs[0].type : inputs[0].type);
    const TensorRef result = outputs[0].tensor = allocate_channels_last(lowering, type, shape);
    lowering.emit(std::move(op), tensors, as_image(result), weights);
    if (!is_fused) lower_epilogue(lowering, expression, result, inputs, outputs);
}

void lower_epilogue(Lowering& lowering, Expression epilogue, const TensorRef& result, Values inputs, Values& outputs) {
    const int last_operand = epilogue.operand_count();
    for (Term& term : epilogue.terms) {
        if (term.op == ScalarOp::result) term = {.op = ScalarOp::operand, .integer = last_operand};
    }
    inputs.push_back({.type = result.view.type, .known_shape = result.view.sizes, .tensor = result});
    Elementwise(std::move(epilogue)).lower(lowering, inputs, outputs);
}

}  // namespace keel
