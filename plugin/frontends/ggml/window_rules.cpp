// The ops that slide a window over a signal, an image or a volume: convolutions, their im2col, and pooling.
#include <algorithm>
#include <limits>

#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/pooling/pooling.hpp"
#include "ops/reduce/reduce.hpp"

namespace keel::ggml {
namespace {

// Up to this many overlapping columns are added in an expression, which reads them in the order of memory.
constexpr std::int64_t most_added_columns = 10;

/// A node's window, whatever the order of its parameters. Axes are outermost first.
struct Window {
    Shape image;    ///< [batch, channels, ...]
    Shape outputs;  ///< along each axis of the window
    std::vector<WindowAxis> axes;

    void add_axis(std::int64_t size, std::int64_t count, const WindowAxis& axis) {
        image.push_back(size);
        outputs.push_back(count);
        axes.push_back(axis);
    }

    /// ggml rounds the number of outputs toward zero, so its last window can reach past the pads that it states.
    std::vector<WindowAxis> with_end_pads() const {
        std::vector<WindowAxis> all = axes;
        for (std::size_t i = 0; i < all.size(); ++i) {
            const std::int64_t reach = (outputs[i] - 1) * all[i].stride + all[i].span();
            all[i].pad_end = std::max<std::int64_t>(reach - all[i].pad_begin - image[i + 2], 0);
        }
        return all;
    }
    WindowAttributes attributes() const { return {AutoPad::none, with_end_pads()}; }
};

/// For the ops whose sources are filters and an image, and whose parameters are strides, pads and dilations.
/// `counts` has the number of outputs on each axis, innermost first.
Window convolution_window(const ggml_tensor* node, Shape batch_and_channels, const Shape& counts) {
    const std::size_t listed = std::max<std::size_t>(counts.size(), 2);
    Window window{std::move(batch_and_channels)};
    for (std::size_t i = counts.size(); i-- > 0;) {
        window.add_axis(node->src[1]->ne[i], counts[i],
                        {.taps = node->src[0]->ne[i],
                         .stride = node->op_params[i],
                         .dilation = node->op_params[2 * listed + i],
                         .pad_begin = node->op_params[listed + i]});
    }
    return window;
}

Window pooling_window(const ggml_tensor* node) {
    const std::size_t rank = node->op == GGML_OP_POOL_2D ? 2 : 1;
    const auto params = std::span(node->op_params).subspan(1);
    Window window{{node->ne[3], node->ne[2]}};
    if (rank == 1) window.image = {1, node->ne[3] * node->ne[2] * node->ne[1]};
    for (std::size_t i = rank; i-- > 0;) {
        window.add_axis(node->src[0]->ne[i], node->ne[i],
                        {.taps = params[i], .stride = params[rank + i], .pad_begin = params[2 * rank + i]});
    }
    return window;
}

/// A volume has its batch and its channels on one axis.
Window volume_window(const ggml_tensor* node) {
    const std::int64_t channels = std::max(node->op_params[9], 1);
    const std::int64_t batch = node->src[1]->ne[3] / channels;
    const std::int64_t* ne = node->ne;
    return convolution_window(node, {batch, channels},
                              node->op == GGML_OP_CONV_3D
                                  ? Shape{ne[0], ne[1], ne[2]}
                                  : Shape{ne[1], ne[2], ne[3] / std::max<std::int64_t>(batch, 1)});
}

Window window_of(const ggml_tensor* node) {
    if (node->op == GGML_OP_POOL_1D || node->op == GGML_OP_POOL_2D) return pooling_window(node);
    if (node->op == GGML_OP_CONV_3D || node->op == GGML_OP_IM2COL_3D) return volume_window(node);
    const std::int64_t* image = node->src[1]->ne;
    if (node->op != GGML_OP_IM2COL) return convolution_window(node, {image[3], image[2]}, {node->ne[0], node->ne[1]});
    if (node->op_params[6] == 1) return convolution_window(node, {image[3], image[2]}, {node->ne[1], node->ne[2]});
    return convolution_window(node, {image[2], image[1]}, {node->ne[1]});
}

bool is_attribute(std::int64_t value, std::int64_t least = 1) {
    return value >= least && value <= WindowAttributes::largest_attribute;
}

bool fits_window(const ggml_tensor* node, const ggml_tensor* image) {
    const Window window = window_of(node);
    return holds_floats(node) && holds_floats(image) && element_count(window.image) == element_count(shape_of(image)) &&
           std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
               return is_attribute(axis.taps) && is_attribute(axis.stride) && is_attribute(axis.dilation) &&
                      is_attribute(axis.pad_begin, 0);
           });
}

ValueId read_image(Builder& builder, const ggml_tensor* image, const Shape& shape) {
    return builder.reshaped(read_f32(builder, image), shape);
}

/// The patches are a view of the padded image. They are copied with the pixels innermost, since a run of taps is
/// short, and the matmul that follows reads either order.
void translate_im2col(Builder& builder, const ggml_tensor* node) {
    const Window window = window_of(node);
    const std::vector<WindowAxis> axes = window.with_end_pads();
    Shape before = {0, 0};
    Shape after = before;
    for (const WindowAxis& axis : axes) {
        before.push_back(axis.pad_begin);
        after.push_back(axis.pad_end);
    }
    const ValueId image = padded(builder, read_image(builder, node->src[1], window.image), before, after);
    const Shape strides = elements_of(builder, image).strides;
    TensorView patches{ElementType::f32, {window.image[1]}, {strides[1]}};
    const auto add_axis = [&](std::int64_t size, std::int64_t stride) {
        patches.sizes.push_back(size);
        patches.strides.push_back(stride);
    };
    for (std::size_t i = 0; i < axes.size(); ++i) add_axis(axes[i].taps, axes[i].dilation * strides[i + 2]);
    const std::int64_t depth = patches.count();
    add_axis(window.image[0], strides[0]);
    for (std::size_t i = 0; i < axes.size(); ++i) add_axis(window.outputs[i], axes[i].stride * strides[i + 2]);
    const ValueId columns = builder.add(std::make_shared<Elementwise>(conversion(ElementType::f32, type_of(node))),
                                        {builder.alias(image, patches)});
    const std::int64_t pixels = patches.count() / depth;
    define_result(builder, node, builder.alias(columns, {type_of(node), {pixels, depth}, {1, pixels}}));
}

ValueId convolved(Builder& builder, ValueId image, ValueId filters, WindowAttributes window, ConvolutionForm form) {
    const auto convolution = std::make_shared<Convolution>(std::move(window), std::move(form));
    convolution->params.right_is_constant = true;
    return builder.add(convolution, {image, filters});
}

bool has_no_taps(const ggml_tensor* node) {
    return element_count(shape_of(node->src[0])) == 0;
}

void translate_convolution(Builder& builder, const ggml_tensor* node) {
    if (has_no_taps(node)) return define_filled(builder, node, 0);
    const Window window = window_of(node);
    const bool is_depthwise = node->op == GGML_OP_CONV_2D_DW;
    TensorView filters = view_of(node->src[0]);
    if (is_depthwise) filters = filters.with_new_axis(1);
    if (node->op == GGML_OP_CONV_3D) {
        filters = filters.with_new_axis(0);
        filters.sizes[0] = filters.sizes[1] / window.image[1];
        filters.sizes[1] = window.image[1];
        filters.strides[0] = filters.strides[1] * window.image[1];
    }
    const ValueId image = read_image(builder, node->src[1], window.image);
    define_result(builder, node,
                  convolved(builder, image, builder.read(node->src[0], filters), window.attributes(),
                            {.is_grouped = is_depthwise}));
}

void translate_transposed_2d(Builder& builder, const ggml_tensor* node) {
    const WindowAxis axis = {.stride = node->op_params[0]};
    const ValueId image = read_f32(builder, node->src[1]);
    define_result(builder, node,
                  convolved(builder, image, builder.read(node->src[0]), {AutoPad::none, {axis, axis}},
                            {.is_transposed = true, .output_padding = {0, 0}}));
}

/// From columns [T, channels, taps] to a signal [channels, length], where tap k of column t is added at
/// t * stride + k - crop. Output q * stride + r thus takes tap r + j * stride of column q - j, for each j.
ValueId overlap_add(Builder& builder, ValueId columns, std::int64_t stride, std::int64_t crop) {
    const Shape shape = builder.shape(columns);
    const std::int64_t overlap = ceil_div(shape[2], stride);
    const ValueId whole = padded(builder, columns, {overlap - 1, 0, 0}, {overlap - 1, 0, overlap * stride - shape[2]});
    const Shape strides = elements_of(builder, whole).strides;
    const TensorView parts = {ElementType::f32,
                              {shape[1], shape[0] + overlap - 1, stride, overlap},
                              {strides[1], strides[0], 1, strides[0] - stride},
                              (overlap - 1) * stride};
    ValueId sums = 0;
    if (overlap > most_added_columns) {
        sums = builder.add(std::make_shared<Reduce>(Reduction::sum, false),
                           {builder.alias(whole, parts), builder.integers({3})});
    } else {
        std::vector<std::vector<ValueId>> terms;
        for (std::int64_t j = 0; j < overlap; ++j)
            terms.push_back({builder.alias(whole, parts.sliced(3, j, 1).without_axis(3))});
        sums = sum_of_products(builder, terms);
    }
    const std::int64_t length = (shape[0] - 1) * stride + shape[2] - 2 * crop;
    return builder.alias(sums, {ElementType::f32, {shape[1], length}, {parts.sizes[1] * stride, 1}, crop});
}

void translate_col2im(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* columns = node->src[0];
    const std::int64_t channels = node->op_params[1];
    const ValueId value = read_image(builder, columns, {columns->ne[1], channels, columns->ne[0] / channels});
    define_result(builder, node, overlap_add(builder, value, node->op_params[0], node->op_params[2]));
}

/// A vocoder's stride is as much as 10. As a convolution, nine products in ten would then be with zeros.
void translate_transposed_1d(Builder& builder, const ggml_tensor* node) {
    const std::int64_t* filters = node->src[0]->ne;
    const std::int64_t steps = node->src[1]->ne[0];
    const auto product = std::make_shared<MatMul>();
    product->transpose_left = true;
    product->params.right_is_constant = true;
    const ValueId signal = read_image(builder, node->src[1], {filters[2], steps});
    const ValueId matrix = builder.reshaped(builder.read(node->src[0]), {filters[2], filters[1] * filters[0]});
    const ValueId columns = builder.reshaped(builder.add(product, {signal, matrix}), {steps, filters[1], filters[0]});
    define_result(builder, node, overlap_add(builder, columns, node->op_params[0], 0));
}

/// ggml's mean counts the pads in two dimensions, but not in one.
void translate_pool(Builder& builder, const ggml_tensor* node) {
    const Window window = window_of(node);
    const Pooling mean = node->op == GGML_OP_POOL_2D ? Pooling::mean_with_pads : Pooling::mean;
    PoolAttributes params = {.pooling = node->op_params[0] == GGML_OP_POOL_MAX ? Pooling::maximum : mean};
    for (const WindowAxis& axis : window.axes) params.taps.push_back(axis.taps);
    ValueId pooled = builder.add(std::make_shared<Pool>(window.attributes(), params, false),
                                 {read_image(builder, node->src[0], window.image)});
    if (params.pooling == Pooling::maximum) {
        // ggml's maximum is never minus infinity, so a later bias still ranks the windows that are all masked.
        const auto make = [](Expression& terms) {
            terms.apply(ScalarOp::maximum, {0, terms.literal(std::numeric_limits<float>::lowest())});
        };
        pooled = builder.compute({pooled}, make, Precision::f32);
    }
    define_result(builder, node, pooled);
}

/// The filters give only their shape.
bool accepts_im2col(const ggml_tensor* node) {
    return fits_window(node, node->src[1]);
}

bool accepts_convolution(const ggml_tensor* node) {
    return has_only_floats(node) && (has_no_taps(node) || fits_window(node, node->src[1]));
}

bool accepts_pool(const ggml_tensor* node) {
    const int kind = node->op_params[0];
    return (kind == GGML_OP_POOL_MAX || kind == GGML_OP_POOL_AVG) && fits_window(node, node->src[0]);
}

bool accepts_transposed_2d(const ggml_tensor* node) {
    return has_only_floats(node) && is_attribute(node->op_params[0]);
}

bool accepts_transposed_1d(const ggml_tensor* node) {
    const std::int64_t* filters = node->src[0]->ne;
    return accepts_transposed_2d(node) && node->op_params[1] == 0 && node->op_params[2] == 1 && filters[0] > 0 &&
           shape_of(node->src[1]) == Shape{1, 1, filters[2], node->src[1]->ne[0]} && filters[3] == 1;
}

bool accepts_col2im(const ggml_tensor* node) {
    const std::int64_t* columns = node->src[0]->ne;
    return accepts_transposed_2d(node) && node->op_params[1] > 0 && columns[0] >= node->op_params[1] &&
           columns[0] % node->op_params[1] == 0 && node->op_params[2] >= 0;
}

}  // namespace

void add_window_rules(std::vector<Rule>& rules) {
    constexpr std::string_view forms =
        "f32, f16 or bf16, with a window whose numbers are at most 2^20 and not negative";
    rules.insert(rules.end(),
                 {
                     KEEL_GGML_RULE(IM2COL, 2, 7, accepts_im2col, translate_im2col, forms),
                     KEEL_GGML_RULE(IM2COL_3D, 2, 10, accepts_im2col, translate_im2col, forms),
                     KEEL_GGML_RULE(COL2IM_1D, 1, 3, accepts_col2im, translate_col2im, forms),
                     KEEL_GGML_RULE(CONV_2D, 2, 6, accepts_convolution, translate_convolution, forms),
                     KEEL_GGML_RULE(CONV_2D_DW, 2, 6, accepts_convolution, translate_convolution, forms),
                     KEEL_GGML_RULE(CONV_3D, 2, 12, accepts_convolution, translate_convolution, forms),
                     KEEL_GGML_RULE(CONV_TRANSPOSE_1D, 2, 3, accepts_transposed_1d, translate_transposed_1d,
                                    "f32, f16 or bf16, with no pads and no dilation"),
                     KEEL_GGML_RULE(CONV_TRANSPOSE_2D, 2, 1, accepts_transposed_2d, translate_transposed_2d, forms),
                     KEEL_GGML_RULE(POOL_1D, 1, 4, accepts_pool, translate_pool, forms),
                     KEEL_GGML_RULE(POOL_2D, 1, 7, accepts_pool, translate_pool, forms),
                 });
}

}  // namespace keel::ggml
