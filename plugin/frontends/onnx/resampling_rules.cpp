// Ops that read an image at other places than its pixels.
#include "base/elements.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/kernel_operation.hpp"
#include "ops/resample/resample.hpp"
#include "ops/steps.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

Filter read_filter(Call& call, ValueId data) {
    const auto filter = std::array{Filter::nearest, Filter::linear_onnx, Filter::cubic}.at(
        call.enumerator<std::size_t>("mode", {"nearest", "linear", "cubic"}));
    if (filter != Filter::nearest && !is_float(call.type(data)))
        refuse("Keel resizes {} only in mode nearest", to_string(call.type(data)));
    return filter;
}

/// Upsample, and the Resize of opset 10.
ValueId upsample(Call& call) {
    const ValueId data = call.input(0);
    const Sampling sampling{.filter = read_filter(call, data),
                            .coordinates = Coordinates::asymmetric,
                            .nearest = Nearest::simple,
                            .outside = Outside::repeats_edge};
    const ValueId scales = call.has("scales") ? float_list(call, call.reals("scales")) : call.float_input(1);
    return call.add(make_interpolate({.sampling = sampling, .by_scales = true}), {data, scales});
}

Sampling read_sampling(Call& call, ValueId data) {
    return {
        .filter = read_filter(call, data),
        .coordinates = call.enumerator<Coordinates>(
            "coordinate_transformation_mode", {"half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn",
                                               "align_corners", "half_pixel_symmetric", "tf_crop_and_resize"}),
        .nearest =
            call.enumerator<Nearest>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
        .antialias = call.flag("antialias", false),
        .cube_coefficient = call.real("cubic_coeff_a", -0.75F),
        .outside = call.flag("exclude_outside", false) ? Outside::left_out : Outside::repeats_edge};
}

ValueId resize(Call& call) {
    constexpr int region_from = 11;
    if (call.opset < region_from) return upsample(call);
    enum { data_input, region_input, scales_input, sizes_input };
    // Opset 11 has an empty tensor for an input that is left out.
    const auto is_given = [&](std::size_t input) {
        return call.has_input(input) && call.value(call.input(input)).known_shape != Shape{0};
    };
    if (is_given(scales_input) == is_given(sizes_input)) refuse("it needs either scales or sizes");
    const ValueId data = call.input(data_input);
    const InterpolateAttributes params{
        .sampling = read_sampling(call, data),
        .by_scales = is_given(scales_input),
        .aspect = call.enumerator<Aspect>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})};
    const Shape axes = call.integers("axes");
    ValueIds inputs = {data, params.by_scales ? call.float_input(scales_input) : call.integer_input(sizes_input),
                       axes.empty() ? all_axes(call, data) : list(call, axes)};
    const float beyond = call.real("extrapolation_value", 0.0F);
    call.ignore_input(region_input);
    const OperationPtr operation = make_interpolate(params);
    if (params.sampling.coordinates != Coordinates::region) return call.add(operation, inputs);

    call.float_input(data_input);
    inputs.push_back(call.float_input(region_input));
    const ValueId resized = call.add(operation, inputs);
    if (beyond == 0) return resized;
    // An image of ones gives 0 exactly where a place lies outside it.
    inputs[0] = broadcast_to(call, number_like(call, data, 1), shape_of(call, data));
    return apply(call, select,
                 {apply(call, equal, call.add(operation, inputs), 0), number_like(call, data, beyond), resized});
}

ValueId grid_sample(Call& call) {
    const std::string mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
    const GridSampleParams params{
        .interpolation = mode.ends_with("linear")  ? GridInterpolation::bilinear
                         : mode.ends_with("cubic") ? GridInterpolation::bicubic
                                                   : GridInterpolation::nearest,
        .padding = call.enumerator<GridPadding>("padding_mode", {"zeros", "border", "reflection"}),
        .align_corners = call.flag("align_corners", false)};
    return call.add(operation_for(params), {call.float_input(0), call.float_input(1)});
}

/// The centres of `size` pixels, where the axis goes from -1 to 1.
ValueId pixel_centres(Call& call, ValueId size, ElementType type, bool align_corners) {
    const ValueId length = cast(call, size, type);
    const ValueId last = apply(call, subtract, length, 1);
    const ValueId doubled = apply(call, multiply, cast(call, count_up_to(call, size), type), 2);
    if (!align_corners) return apply(call, divide, {apply(call, subtract, {doubled, last}), length});
    return apply(call, subtract, apply(call, divide, {doubled, apply(call, maximum, last, 1)}), 1);
}

ValueId affine_grid(Call& call) {
    const ValueId theta = call.float_input(0);
    const ValueId sizes = call.typed_input(1, ElementType::i64);
    const Shape shape = call.shape(theta);
    const Shape listed = call.shape(sizes);
    const std::int64_t rank = listed == Shape{4} ? 2 : listed == Shape{5} ? 3 : shape.size() == 3 ? shape[1] : 0;
    if ((rank != 2 && rank != 3) || !shapes_agree(shape, {dynamic_dim, rank, rank + 1}))
        refuse("its matrices have shape {}, and must be 2 by 3 or 3 by 4", shape_text(shape));
    const auto column = [&](std::int64_t place) {
        Shape pattern(rank + 2, 1);
        pattern.front() = 0;
        pattern.back() = rank;
        return reshape(call, gather(call, theta, index(call, place), 2), pattern);
    };
    ValueId grid = column(rank);
    // The first column multiplies x, which is the last axis.
    for (std::int64_t place = 0; place < rank; ++place) {
        Shape pattern(place + 2, 1);
        pattern[0] = -1;
        const ValueId centres = pixel_centres(call, gather(call, sizes, index(call, -1 - place), 0),
                                              storage_type(call.type(theta)), call.flag("align_corners", false));
        grid = apply(call, add, {grid, apply(call, multiply, {column(place), reshape(call, centres, pattern)})});
    }
    return grid;
}

}  // namespace

void add_resampling_rules(Rules& rules) {
    rules["Upsample"] = giving(upsample, 7);
    rules["Resize"] = giving(resize);
    rules["GridSample"] = giving(grid_sample);
    rules["AffineGrid"] = giving(affine_grid);
}

}  // namespace keel::onnx
