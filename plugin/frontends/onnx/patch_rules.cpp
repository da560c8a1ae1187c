// Ops that put an image together from patches or from maxima, and those that no other family has: Unique, LRN and Det.
#include <algorithm>
#include <utility>

#include "base/limits.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/inverse/inverse.hpp"
#include "ops/rearrange/patches.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/segment/segments.hpp"
#include "ops/unique/unique.hpp"

namespace keel::onnx {
namespace {

/// A list that is missing repeats `least`.
Shape window_list(Call& call, const std::string& name, std::size_t count, std::int64_t least) {
    constexpr std::int64_t most = WindowAttributes::largest_attribute;
    Shape values = call.integers(name, Shape(count, least));
    if (values.size() != count || std::ranges::min(values) < least || std::ranges::max(values) > most)
        refuse("attribute {} is {}, which is not {} numbers from {} to {}", name, shape_text(values), count, least,
               most);
    return values;
}

ValueId col2im(Call& call) {
    const ValueIds inputs = {call.number_input(0), call.integer_input(1), call.integer_input(2)};
    const Shape sizes = call.shape(inputs[1]);
    if (sizes.size() != 1 || sizes[0] < 1 || std::cmp_greater(sizes[0], limits::axes))
        refuse("its image_shape has shape {}, and must be a list of a known length", shape_text(sizes));
    const auto rank = static_cast<std::size_t>(sizes[0]);
    const Shape strides = window_list(call, "strides", rank, 1);
    const Shape dilations = window_list(call, "dilations", rank, 1);
    const Shape pads = window_list(call, "pads", 2 * rank, 0);
    std::vector<WindowAxis> axes;
    for (std::size_t i = 0; i < rank; ++i) axes.push_back({1, strides[i], dilations[i], pads[i], pads[rank + i]});
    return call.add(make_patches_to_image({AutoPad::none, axes}), inputs);
}

/// An index counts the elements of the whole output.
ValueId max_unpool(Call& call) {
    const ValueId maxima = call.float_input(0);
    const ValueId places = call.integer_input(1);
    const Shape shape = call.shape(maxima);
    if (shape.size() < 3 || !shapes_agree(shape, call.shape(places)))
        refuse("it takes an image and indices of one shape, not {} and {}", shape_text(shape),
               shape_text(call.shape(places)));
    const std::size_t rank = shape.size() - 2;
    if (!call.has("kernel_shape")) refuse("attribute kernel_shape is missing");
    const Shape taps = window_list(call, "kernel_shape", rank, 1);
    const Shape strides = window_list(call, "strides", rank, 1);
    const Shape pads = window_list(call, "pads", 2 * rank, 0);
    Shape margins(2);
    for (std::size_t i = 0; i < rank; ++i) margins.push_back(taps[i] - strides[i] - pads[i] - pads[rank + i]);
    const auto inferred = [&] {
        const ValueId steps = list(call, joined({{1, 1}, strides}));
        const ValueId stretched = apply(call, ScalarOp::multiply, {shape_of(call, maxima), steps});
        return apply(call, ScalarOp::add, {stretched, list(call, margins)});
    };
    const ValueId sizes = call.has_input(2) ? call.integer_input(2) : inferred();
    const ValueId zeros = reshape(call, broadcast_to(call, number_like(call, maxima, 0), sizes), {-1});
    // A scatter would count a negative index from the end, and refuses one that is too large.
    const ValueId given = cast(call, reshape(call, places, {-1}), ElementType::i64);
    const ValueId forward =
        apply(call, ScalarOp::select, {apply(call, ScalarOp::less, given, 0), index(call, to_the_end), given});
    const ValueId filled = call.add(std::make_shared<ScatterUpdate>(call.type(maxima)),
                                    {zeros, forward, reshape(call, maxima, {-1}), index(call, 0)});
    return reshape_to(call, filled, sizes);
}

ValueId local_response(Call& call) {
    const std::int64_t size = call.integer("size");
    if (size < 1) refuse("its size is {}", size);
    const LocalResponse params = {.alpha = call.real("alpha", 1e-4F),
                                  .beta = call.real("beta", 0.75F),
                                  .bias = call.real("bias", 1.0F),
                                  .size = size,
                                  .before = (size - 1) / 2,
                                  .after = size / 2};
    return call.add(make_local_response_norm(params), {call.float_input(0), list(call, {1})});
}

void unique(Call& call) {
    ValueIds inputs = {call.input(0)};
    if (call.has("axis")) inputs.push_back(index(call, call.integer("axis")));
    const ValueIds outputs = call.add(make_unique_operation({.is_sorted = call.flag("sorted", true)}), inputs, 4);
    for (std::size_t i = 0; i < outputs.size(); ++i) call.define(i, outputs[i]);
}

}  // namespace

void add_patch_rules(Rules& rules) {
    rules["Col2Im"] = giving(col2im);
    rules["MaxUnpool"] = giving(max_unpool);
    rules["LRN"] = giving(local_response);
    rules["Det"] = giving([](Call& call) { return call.add(make_determinant(), {call.float_input(0)}); });
    rules["Unique"] = {unique};
}

}  // namespace keel::onnx
