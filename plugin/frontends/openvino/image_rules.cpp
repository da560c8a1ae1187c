// Layers that slide a window over an image, or resample it.
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/kernel_operation.hpp"
#include "ops/pooling/pooling.hpp"
#include "ops/resample/resample.hpp"

namespace keel {
namespace {

using enum Takes;

constexpr std::int64_t largest = WindowAttributes::largest_attribute;

/// A list with one value for each of `rank` axes, none below `least`. One that is missing repeats `otherwise`.
Shape per_axis(const Layer& layer, const std::string& name, std::size_t rank, std::int64_t least,
               std::optional<std::int64_t> otherwise) {
    Shape values = layer.integers(name);
    if (values.empty() && otherwise) values.assign(rank, *otherwise);
    if (values.size() != rank)
        refuse("attribute {} has {} values, and the window has {} axes", name, values.size(), rank);
    for (const std::int64_t value : values) {
        if (value < least || value > largest)
            refuse("attribute {} holds {}, which is not from {} to {}", name, value, least, largest);
    }
    return values;
}

template <bool is_grouped, bool is_transposed>
OperationPtr make_convolution(const Layer& layer) {
    const WindowAttributes window = read_window(layer);
    const Shape output_padding = per_axis(layer, "output_padding", window.rank(), 0, 0);
    // Old converters write zeros here on every convolution.
    if (!is_transposed && output_padding != Shape(window.rank()))
        refuse("Keel does not act on its attribute output_padding, which only a transposed convolution has");
    return make<Convolution>(window,
                             ConvolutionForm{is_grouped, is_transposed, layer.input_types.size() > 2, output_padding});
}

OperationPtr make_pool(const Layer& layer, Pooling pooling, bool gives_indices) {
    const WindowAttributes window = read_window(layer);
    const PoolAttributes params{
        .pooling = pooling,
        .taps = per_axis(layer, "kernel", window.rank(), 1, std::nullopt),
        .rounding = layer.enumerator<Rounding>("rounding_type", {"floor", "ceil", "ceil_torch"}),
        .index_type = layer.index_type("index_element_type", ElementType::i64),
        .index_axis = layer.integer("axis", 0)};
    return make<Pool>(window, params, gives_indices);
}

OperationPtr make_max_pool(const Layer& layer) {
    // Old converters write it on both poolings. Padding is never a maximum.
    layer.ignore("exclude-pad");
    if (!is_integer(layer.input_types[0])) layer.require_float(0);
    return make_pool(layer, Pooling::maximum, layer.opset >= 8 && layer.output_count > 1);
}

OperationPtr make_mean_pool(const Layer& layer) {
    const bool excludes = layer.flag("exclude-pad", layer.flag("exclude_pad", false));
    return make_pool(layer, excludes ? Pooling::mean : Pooling::mean_with_pads, false);
}

Sampling read_sampling(const Layer& layer) {
    Sampling sampling{.filter = layer.enumerator<Filter>(
                          "mode", {"nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"}),
                      .coordinates = layer.enumerator<Coordinates>(
                          "coordinate_transformation_mode",
                          {"half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"}),
                      .nearest = layer.enumerator<Nearest>(
                          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"}),
                      .antialias = layer.flag("antialias", false)};
    if (layer.attributes.contains("cube_coeff")) sampling.cube_coefficient = layer.real("cube_coeff");
    return sampling;
}

/// Without the zeros at its end.
Shape read_pads(const Layer& layer, const std::string& name) {
    Shape pads = layer.integers(name);
    for (const std::int64_t pad : pads) {
        if (pad < 0 || pad > longest_resampled_axis)
            refuse("attribute {} holds {}, which is not from 0 to {}", name, pad, longest_resampled_axis);
    }
    while (!pads.empty() && pads.back() == 0) pads.pop_back();
    return pads;
}

/// Before opset 11, it has an input for the sizes and another for the scales.
OperationPtr read_interpolate(const Layer& layer) {
    const bool by_scales = layer.choice("shape_calculation_mode", {"sizes", "scales"}) == "scales";
    const std::size_t axes_input = layer.opset < 11 ? 3 : 2;
    const InterpolateAttributes params{.sampling = read_sampling(layer),
                                       .by_scales = by_scales,
                                       .target_input = by_scales ? axes_input - 1 : 1,
                                       .axes_input = axes_input,
                                       .pads_begin = read_pads(layer, "pads_begin"),
                                       .pads_end = read_pads(layer, "pads_end")};
    const std::size_t count = layer.input_types.size();
    if (count < axes_input || count > axes_input + 1)
        refuse("it has {} inputs, and takes {} or {}", count, axes_input, axes_input + 1);
    if (!is_float(layer.input_types[0]) &&
        (params.sampling.filter != Filter::nearest || !params.pads_begin.empty() || !params.pads_end.empty()))
        refuse("Keel interpolates {} only in mode nearest, and with no pads", to_string(layer.input_types[0]));
    by_scales ? layer.require_float(params.target_input) : layer.require_integer(params.target_input);
    layer.require_integer(axes_input);
    return make_interpolate(params);
}

OperationPtr read_grid_sample(const Layer& layer) {
    const std::string mode = layer.choice("mode", {"bilinear", "bicubic", "nearest"});
    return operation_for(
        GridSampleParams{.interpolation = mode == "bilinear"  ? GridInterpolation::bilinear
                                          : mode == "bicubic" ? GridInterpolation::bicubic
                                                              : GridInterpolation::nearest,
                         .padding = layer.enumerator<GridPadding>("padding_mode", {"zeros", "border", "reflection"}),
                         .align_corners = layer.flag("align_corners", false)});
}

}  // namespace

WindowAttributes read_window(const Layer& layer) {
    const std::string mode = layer.choice("auto_pad", {"explicit", "notset", "valid", "same_upper", "same_lower"});
    const AutoPad auto_pad = mode == "valid"        ? AutoPad::valid
                             : mode == "same_upper" ? AutoPad::same_upper
                             : mode == "same_lower" ? AutoPad::same_lower
                                                    : AutoPad::none;
    const std::size_t rank = layer.integers("strides").size();
    if (rank == 0 || rank > image_axes) refuse("attribute strides has {} values, and Keel takes 1 to 3", rank);
    const Shape strides = per_axis(layer, "strides", rank, 1, std::nullopt);
    const Shape dilations = per_axis(layer, "dilations", rank, 1, 1);
    const auto pads = [&](const std::string& name) {
        if (auto_pad == AutoPad::none) return per_axis(layer, name, rank, -largest, 0);
        layer.ignore(name);
        return Shape(rank);
    };
    const Shape begins = pads("pads_begin");
    const Shape ends = pads("pads_end");
    std::vector<WindowAxis> axes;
    for (std::size_t i = 0; i < rank; ++i) axes.push_back({1, strides[i], dilations[i], begins[i], ends[i]});
    return {auto_pad, axes};
}

void add_image_rules(LayerRules& rules) {
    rules["Convolution"] = {{floats, floats}, make_convolution<false, false>};
    rules["GroupConvolution"] = {{floats, floats}, make_convolution<true, false>};
    rules["ConvolutionBackpropData"] = {{floats, floats, optionally, integers}, make_convolution<false, true>};
    rules["GroupConvolutionBackpropData"] = {{floats, floats, optionally, integers}, make_convolution<true, true>};
    rules["MaxPool"] = {{any}, make_max_pool};
    rules["AvgPool"] = {{floats}, make_mean_pool};
    rules["AdaptiveAvgPool"] = {{floats, integers}, [](const Layer&) { return make_adaptive_mean_pool(); }};
    rules["GridSample"] = {.inputs = {floats, floats}, .make = read_grid_sample, .oldest_opset = 9};
    rules["Interpolate"] = {.inputs = {any, any, optionally, any, any}, .make = read_interpolate, .oldest_opset = 4};
}

}  // namespace keel
