// Ops that normalise.
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/norm/norm.hpp"
#include "ops/norm/normalisation.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
constexpr float usual_epsilon = 1e-5F;

ValueId mean_square(Call& call, ValueId value, const Shape& axes) {
    return reduce(call, Reduction::mean, apply(call, multiply, {value, value}), axes);
}

ValueId deviation(Call& call, ValueId variance, float epsilon) {
    return apply(call, sqrt, {apply(call, add, variance, epsilon)});
}

/// A vector with one number for each channel of `data`, in its type.
ValueId channel_input(Call& call, std::size_t input, ValueId data) {
    const ValueId vector = call.float_input(input);
    const Shape shape = call.shape(data);
    if (shape.size() < 2 || !shapes_agree(call.shape(vector), {shape[1]}))
        refuse("input {} of shape {} does not fit the channels of shape {}", input, shape_text(call.shape(vector)),
               shape_text(shape));
    return along_channels(call, cast(call, vector, storage_type(call.type(data))), shape.size());
}

void layer_normalisation(Call& call) {
    const ValueId x = call.float_input(0);
    const std::int64_t axis = call.integer("axis", -1);
    const float epsilon = call.real("epsilon", usual_epsilon);
    const ElementType stash_type = element_type(call.integer("stash_type", 1));
    const ValueId scaled = apply(call, multiply, {layer_norm(call, x, epsilon, axis), call.input_like(1, x)});
    call.define(0, call.has_input(2) ? apply(call, add, {scaled, call.input_like(2, x)}) : scaled);
    if (!call.wants(1) && !call.wants(2)) return;
    const Shape axes = axes_from(call, x, axis);
    const ValueId wide = cast(call, x, storage_type(call.type(x)));
    const ValueId mean = reduce(call, Reduction::mean, wide, axes);
    const ValueId spread = deviation(call, mean_square(call, apply(call, subtract, {wide, mean}), axes), epsilon);
    call.define(1, cast(call, mean, stash_type));
    call.define(2, cast(call, apply(call, divide, {number_like(call, spread, 1), spread}), stash_type));
}

ValueId rms_normalisation(Call& call) {
    call.ignore("stash_type");  // Keel's norms sum in f32 or wider
    const ValueId gain = call.float_input(1);
    const ValueId normed =
        rms_norm(call, call.float_input(0), call.real("epsilon", usual_epsilon), call.integer("axis", -1));
    return apply(call, multiply, {cast(call, normed, call.type(gain)), gain});
}

/// As one product and one sum, whose constants fold, and which a convolution takes as its epilogue.
void batch_normalisation(Call& call) {
    enum { data, gain, bias, mean_input, variance_input };
    const ValueId x = call.float_input(data);
    if (!call.flag("spatial", true)) refuse("Keel takes statistics for each channel, and attribute spatial is 0");
    const float momentum = call.real("momentum", 0.9F);
    ValueId mean = channel_input(call, mean_input, x);
    ValueId variance = channel_input(call, variance_input, x);
    if (call.flag("training_mode", false)) {
        Shape axes = axes_from(call, x, 1);
        axes[0] = 0;
        const auto track = [&](std::size_t input, ValueId& running, ValueId current) {
            const ValueId next = apply(
                call, add, {apply(call, multiply, running, momentum), apply(call, multiply, current, 1 - momentum)});
            call.define(input - bias, cast(call, reshape(call, next, {-1}), call.type(call.input(input))));
            running = current;
        };
        track(mean_input, mean, reduce(call, Reduction::mean, x, axes));
        track(variance_input, variance, mean_square(call, apply(call, subtract, {x, mean}), axes));
    }
    const ValueId factor = apply(
        call, divide, {channel_input(call, gain, x), deviation(call, variance, call.real("epsilon", usual_epsilon))});
    const ValueId offset = apply(call, subtract, {channel_input(call, bias, x), apply(call, multiply, {mean, factor})});
    call.define(0, apply(call, add, {apply(call, multiply, {x, factor}), offset}));
}

ValueId instance_normalisation(Call& call) {
    const ValueId x = call.float_input(0);
    const ValueId normed = layer_norm(call, x, call.real("epsilon", usual_epsilon), 2);
    return apply(call, add, {apply(call, multiply, {normed, channel_input(call, 1, x)}), channel_input(call, 2, x)});
}

ValueId group_normalisation(Call& call) {
    call.ignore("stash_type");
    const ValueId x = call.float_input(0);
    return call.add(
        std::make_shared<GroupNormalization>(call.integer("num_groups"), call.real("epsilon", usual_epsilon)),
        {x, call.input_like(1, x), call.input_like(2, x)});
}

ValueId mean_variance_normalisation(Call& call) {
    const ValueId x = call.float_input(0);
    const Shape axes = call.integers("axes", {0, 2, 3});
    return call.add(std::make_shared<Mvn>(call.real("epsilon", 1e-9F), false, true),
                    {x, axes.empty() ? all_axes(call, x) : list(call, axes)});
}

ValueId lp_normalisation(Call& call) {
    const ValueId x = call.float_input(0);
    const std::int64_t order = call.integer("p", 2);
    if (order != 1 && order != 2) refuse("attribute p is {}, and must be 1 or 2", order);
    const ValueId norm = reduce(call, order == 1 ? Reduction::l1 : Reduction::l2, x, {call.integer("axis", -1)});
    return apply(call, select, {apply(call, equal, norm, 0), norm, apply(call, divide, {x, norm})});
}

}  // namespace

ValueId layer_norm(Call& call, ValueId value, float epsilon, std::int64_t axis) {
    return call.add(std::make_shared<Mvn>(epsilon, true, true), {value, list(call, axes_from(call, value, axis))});
}

ValueId rms_norm(Call& call, ValueId value, float epsilon, std::int64_t axis) {
    const Shape axes = axes_from(call, value, axis);
    if (axes.size() == 1 && call.type(value) != ElementType::f64)
        return call.add(std::make_shared<Norm>(NormParams{.epsilon = epsilon, .subtract_mean = false}), {value});
    return apply(call, divide, {value, deviation(call, mean_square(call, value, axes), epsilon)});
}

void add_norm_rules(Rules& rules) {
    rules["LayerNormalization"] = {layer_normalisation};
    rules["RMSNormalization"] = giving(rms_normalisation);
    rules["BatchNormalization"] = {batch_normalisation, 7};
    rules["InstanceNormalization"] = giving(instance_normalisation);
    rules["GroupNormalization"] = giving(group_normalisation, 21);
    rules["MeanVarianceNormalization"] = giving(mean_variance_normalisation, 9);
    rules["LpNormalization"] = giving(lp_normalisation);
}

}  // namespace keel::onnx
