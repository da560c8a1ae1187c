// Ops that slide a window over an image.
#include <algorithm>

#include "base/elements.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/pooling/pooling.hpp"
#include "ops/steps.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
constexpr std::int64_t largest = WindowAttributes::largest_attribute;

/// A list of `count` values, none below `least`, which is also the default.
Shape per_axis(Call& call, const std::string& name, std::size_t count, std::int64_t least) {
    Shape values = call.integers(name);
    if (values.empty()) values.assign(count, least);
    if (values.size() != count) refuse("attribute {} has {} values, and must have {}", name, values.size(), count);
    for (const std::int64_t value : values) {
        if (value < least || value > largest)
            refuse("attribute {} holds {}, which is not from {} to {}", name, value, least, largest);
    }
    return values;
}

AutoPad auto_pad(Call& call) {
    return call.text("auto_pad", "").empty()
               ? AutoPad::none
               : call.enumerator<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

std::vector<WindowAxis> window_axes(Call& call, std::size_t rank) {
    if (rank == 0 || rank > image_axes) refuse("its window has {} axes, and Keel takes 1 to 3", rank);
    const Shape strides = per_axis(call, "strides", rank, 1);
    const Shape dilations = per_axis(call, "dilations", rank, 1);
    const Shape pads = per_axis(call, "pads", 2 * rank, 0);
    if (auto_pad(call) != AutoPad::none && std::ranges::max(pads) != 0) refuse("it has both pads and auto_pad");
    std::vector<WindowAxis> axes;
    for (std::size_t i = 0; i < rank; ++i) axes.push_back({1, strides[i], dilations[i], pads[i], pads[rank + i]});
    return axes;
}

std::vector<WindowAxis> axes_of_filters(Call& call, ValueId filters) {
    const Shape shape = call.shape(filters);
    if (shape.size() < 3) refuse("its filters have shape {}, and need 3 axes or more", shape_text(shape));
    const Shape taps = sizes_between(shape, 2, shape.size());
    if (const Shape stated = call.integers("kernel_shape", taps); !shapes_agree(stated, taps))
        refuse("attribute kernel_shape is {}, and its filters have shape {}", shape_text(stated), shape_text(shape));
    return window_axes(call, taps.size());
}

/// `inputs` are the image, the filters, and any sizes of the output.
ValueId convolve(Call& call, const WindowAttributes& window, ConvolutionForm form, ValueIds inputs,
                 std::optional<ValueId> bias) {
    form.is_grouped = call.integer("group", 1) > 1;
    inputs[1] = in_groups(call, inputs[1]);
    const ValueId result = call.add(std::make_shared<Convolution>(window, std::move(form)), inputs);
    if (!bias) return result;
    const auto shape = call.value(result).known_shape;
    if (shape && !shapes_agree(call.shape(*bias), {(*shape)[1]}))
        refuse("its bias has shape {}, for {} channels", shape_text(call.shape(*bias)), (*shape)[1]);
    return apply(call, add, {result, along_channels(call, *bias, window.rank() + 2)});
}

std::optional<ValueId> bias_input(Call& call) {
    return call.has_input(2) ? std::optional(call.input_like(2, call.input(0))) : std::nullopt;
}

ValueId transposed_convolution(Call& call) {
    ValueIds inputs = {call.float_input(0), call.input_like(1, call.input(0))};
    std::vector<WindowAxis> axes = axes_of_filters(call, inputs[1]);
    AutoPad padding = auto_pad(call);
    const Shape stated = call.integers("output_shape");
    if (!stated.empty()) {
        // Some exporters put the batch and the channels first.
        const std::size_t first = stated.size() == axes.size() + 2 ? 2 : 0;
        inputs.push_back(list(call, sizes_between(stated, first, stated.size())));
    } else if (padding == AutoPad::same_upper || padding == AutoPad::same_lower) {
        const ValueId strides = list(call, per_axis(call, "strides", axes.size(), 1));
        inputs.push_back(apply(call, multiply, {slice(call, shape_of(call, inputs[0]), 0, 2), strides}));
    }
    // The operation gives the odd pad of a transposed window to the other end.
    if (inputs.size() > 2) padding = padding == AutoPad::same_upper ? AutoPad::same_lower : AutoPad::same_upper;
    const ConvolutionForm form{.is_transposed = true,
                               .has_output_sizes = inputs.size() > 2,
                               .output_padding = per_axis(call, "output_padding", axes.size(), 0)};
    return convolve(call, {padding, std::move(axes)}, form, inputs, bias_input(call));
}

ValueIds pool(Call& call, ValueId image, PoolAttributes params, bool gives_indices = false) {
    const std::size_t rank = call.integers("kernel_shape").size();
    const WindowAttributes window(auto_pad(call), window_axes(call, rank));
    params.taps = per_axis(call, "kernel_shape", rank, 1);
    params.rounding = call.flag("ceil_mode", false) ? Rounding::ceil_torch : Rounding::floor;
    return call.add(std::make_shared<Pool>(window, params, gives_indices), {image}, gives_indices ? 2 : 1);
}

/// The same places, counted in each plane with the first spatial axis as the innermost.
ValueId column_major(Call& call, ValueId places, ValueId image) {
    const auto rank = static_cast<std::int64_t>(call.rank(image));
    std::vector<std::pair<ValueId, ValueId>> coordinates;
    for (std::int64_t axis = rank - 1; axis >= 2; --axis) {
        const ValueId size = size_of(call, image, axis);
        coordinates.emplace_back(apply(call, mod, {places, size}), size);
        places = apply(call, divide, {places, size});
    }
    for (const auto& [coordinate, size] : coordinates)
        places = apply(call, add, {apply(call, multiply, {places, size}), coordinate});
    return places;
}

void max_pool(Call& call) {
    const ValueId image = call.number_input(0);
    const ValueIds outputs = pool(call, image, {.pooling = Pooling::maximum}, call.wants(1));
    const bool is_column_major = call.flag("storage_order", false);
    call.define(0, outputs[0]);
    if (call.wants(1)) call.define(1, is_column_major ? column_major(call, outputs[1], image) : outputs[1]);
}

/// The p-th root of what `sum` makes of the p-th powers.
ValueId lp_norm(Call& call, const std::function<ValueId(ValueId)>& sum) {
    const auto order = static_cast<double>(call.integer("p", 2));
    if (order < 1) refuse("attribute p is {}, and must be 1 or more", order);
    return apply(call, power, sum(apply(call, power, apply(call, abs, {call.float_input(0)}), order)), 1 / order);
}

ValueId lp_pool(Call& call) {
    return lp_norm(call, [&](ValueId powers) {
        const ValueId mean = pool(call, powers, {.pooling = Pooling::mean_with_pads, .overhang = Overhang::counts})[0];
        return apply(call, multiply, mean, static_cast<double>(element_count(call.integers("kernel_shape"))));
    });
}

ValueId over_planes(Call& call, Reduction reduction, ValueId image) {
    return reduce(call, reduction, image, axes_from(call, image, 2));
}

}  // namespace

ValueId in_groups(Call& call, ValueId filters) {
    const std::int64_t groups = call.integer("group", 1);
    if (groups < 1) refuse("attribute group is {}", groups);
    if (groups == 1) return filters;
    const ValueId rest = slice(call, shape_of(call, filters), 0, 1);
    return reshape_to(call, filters, concat(call, {list(call, {groups, -1}), rest}, 0));
}

WindowAttributes window_of_filters(Call& call, ValueId filters) {
    return {auto_pad(call), axes_of_filters(call, filters)};
}

ValueId convolution(Call& call, ValueId image, ValueId filters, std::optional<ValueId> bias) {
    return convolve(call, window_of_filters(call, filters), {}, {image, filters}, bias);
}

ValueId convolution(Call& call) {
    return convolution(call, call.float_input(0), call.input_like(1, call.input(0)), bias_input(call));
}

ValueId average_pool(Call& call, ValueId image, bool counts_overhang) {
    const Pooling pooling = call.flag("count_include_pad", false) ? Pooling::mean_with_pads : Pooling::mean;
    return pool(call, image,
                {.pooling = pooling, .overhang = counts_overhang ? Overhang::counts : Overhang::left_out})[0];
}

void add_image_rules(Rules& rules) {
    rules["Conv"] = giving([](Call& call) { return convolution(call); });
    rules["ConvTranspose"] = giving(transposed_convolution);
    rules["MaxPool"] = {max_pool};
    rules["AveragePool"] = giving([](Call& call) { return average_pool(call, call.float_input(0)); });
    rules["LpPool"] = giving(lp_pool, 2);
    rules["GlobalAveragePool"] =
        giving([](Call& call) { return over_planes(call, Reduction::mean, call.float_input(0)); });
    rules["GlobalMaxPool"] =
        giving([](Call& call) { return over_planes(call, Reduction::maximum, call.float_input(0)); });
    rules["GlobalLpPool"] = giving(
        [](Call& call) {
            return lp_norm(call, [&](ValueId powers) { return over_planes(call, Reduction::sum, powers); });
        },
        2);
}

}  // namespace keel::onnx
