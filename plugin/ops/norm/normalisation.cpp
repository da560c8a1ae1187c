// Normalisations that take a few steps each. The steps run in f32 or f64, and only the last result is rounded.
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;

class Normalisation : public Operation {
public:
    explicit Normalisation(const Layer& layer) { layer.require_float(0); }

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }
};

/// Channels are axis 1 of the first input, and every other input has one value for each.
std::int64_t count_channels(const Values& inputs) {
    if (inputs[0].rank() < 2) refuse("shape {} has no axis of channels", shape_text(inputs[0].shape()));
    const std::int64_t channels = inputs[0].shape()[1];
    for (std::size_t i = 1; i < inputs.size(); ++i) {
        if (inputs[i].known_shape && !shapes_agree(inputs[i].shape(), {channels})) {
            refuse("an input of shape {} does not fit the channels of shape {}", shape_text(inputs[i].shape()),
                   shape_text(inputs[0].shape()));
        }
    }
    return channels;
}

std::vector<TensorRef> with_channel_values(const TensorRef& data, const Values& inputs) {
    std::vector<TensorRef> tensors = {data};
    for (std::size_t i = 1; i < inputs.size(); ++i)
        tensors.push_back(along_axis(inputs[i].tensor, 1, data.view.rank()));
    return tensors;
}

class LogSoftmax : public Normalisation {
public:
    explicit LogSoftmax(const Layer& layer) : Normalisation(layer), axis_(layer.integer("axis", 1)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        normalise_axis(axis_, inputs[0].rank());
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape axes = normalise_axes({axis_}, inputs[0].rank());
        std::vector<TensorRef> tensors = {inputs[0].tensor,
                                          reduce_along(lowering, Reduction::maximum, inputs[0].tensor, axes)};
        Expression shifted = operands_for(tensors);
        shifted.apply(exp, {shifted.apply(subtract, {0, 1})});
        tensors.push_back(reduce_along(lowering, Reduction::sum, compute(lowering, shifted, tensors), axes));

        Expression logarithm = operands_for(tensors);
        logarithm.apply(subtract, {logarithm.apply(subtract, {0, 1}), logarithm.apply(log, {2})});
        outputs[0].tensor = compute(lowering, logarithm, tensors);
    }

private:
    std::int64_t axis_;
};

class NormalizeL2 : public Normalisation {
public:
    explicit NormalizeL2(const Layer& layer)
        : Normalisation(layer),
          epsilon_(layer.real("eps")),
          with_epsilon_(layer.choice("eps_mode", {"add", "max"}) == "add" ? add : maximum) {
        layer.require_integer(1);
    }

    bool reads_on_host(std::size_t input) const override { return input == 1; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape axes = normalise_axes(inputs[1].integers(), inputs[0].rank());
        std::vector<TensorRef> tensors = {inputs[0].tensor};
        if (!axes.empty()) tensors.push_back(reduce_along(lowering, Reduction::l2, inputs[0].tensor, axes));
        Expression unit = operands_for(tensors);
        if (axes.empty()) {
            // The specification divides each element by itself, and keeps zeros.
            unit.apply(abs, {unit.apply(sign, {0})});
        } else {
            const int square = unit.apply(
                with_epsilon_, {unit.apply(multiply, {1, 1}), add_literal(unit, unit.terms[0].type, epsilon_)});
            unit.apply(divide, {0, unit.apply(sqrt, {square})});
        }
        outputs[0].tensor = compute(lowering, unit, tensors);
    }

private:
    double epsilon_;
    ScalarOp with_epsilon_;
};

/// x / sqrt(bias + the sum of x * x over the channels)
class Grn : public Normalisation {
public:
    explicit Grn(const Layer& layer) : Normalisation(layer), bias_(layer.real("bias")) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        count_channels(inputs);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::vector<TensorRef> tensors = {inputs[0].tensor,
                                                reduce_along(lowering, Reduction::l2, inputs[0].tensor, {1})};
        Expression unit = operands_for(tensors);
        const int square =
            unit.apply(add, {unit.apply(multiply, {1, 1}), add_literal(unit, unit.terms[0].type, bias_)});
        unit.apply(divide, {0, unit.apply(sqrt, {square})});
        outputs[0].tensor = compute(lowering, unit, tensors);
    }

private:
    double bias_;
};

class GroupNormalization : public Normalisation {
public:
    explicit GroupNormalization(const Layer& layer)
        : Normalisation(layer), groups_(layer.integer("num_groups")), epsilon_(layer.real("epsilon")) {
        layer.require_same_types();
        if (groups_ < 1) refuse("num_groups is {}", groups_);
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::int64_t channels = count_channels(inputs);
        if (channels != dynamic_dim && channels % groups_ != 0)
            refuse("{} channels do not split into {} groups", channels, groups_);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const Shape rows = {shape[0], groups_, element_count(sizes_between(shape, 1, shape.size())) / groups_};
        const TensorRef normed = normalised_rows(lowering, lowering.reshape(inputs[0].tensor, rows), epsilon_, true);

        const std::vector<TensorRef> tensors = with_channel_values(lowering.reshape(normed, shape), inputs);
        Expression scaled = operands_for(tensors);
        scaled.apply(add, {scaled.apply(multiply, {0, 1}), 2});
        outputs[0].tensor = compute(lowering, scaled, tensors);
    }

private:
    std::int64_t groups_;
    double epsilon_;
};

class BatchNorm : public Normalisation {
public:
    explicit BatchNorm(const Layer& layer)
        : Normalisation(layer), epsilon_(layer.real("epsilon")), data_is_third_(layer.opset < 5) {
        layer.require_same_types();
    }

    std::vector<Shape> output_shapes(const Values& given) const override {
        const Values inputs = data_first(given);
        count_channels(inputs);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& given, Values& outputs) const override {
        enum { x, gain, bias, mean, variance };
        const Values inputs = data_first(given);
        const std::vector<TensorRef> tensors = with_channel_values(inputs[0].tensor, inputs);
        Expression normed = operands_for(tensors);
        const int deviation =
            normed.apply(sqrt, {normed.apply(add, {variance, add_literal(normed, normed.terms[0].type, epsilon_)})});
        const int standard = normed.apply(divide, {normed.apply(subtract, {x, mean}), deviation});
        normed.apply(add, {normed.apply(multiply, {standard, gain}), bias});
        outputs[0].tensor = compute(lowering, normed, tensors);
    }

private:
    Values data_first(const Values& given) const {
        return data_is_third_ ? Values{given[2], given[0], given[1], given[3], given[4]} : given;
    }

    double epsilon_;
    bool data_is_third_;
};

}  // namespace

void add_normalisation_rules(LayerRules& rules) {
    rules["LogSoftmax"] = rule_for<LogSoftmax>(1, 1);
    rules["NormalizeL2"] = rule_for<NormalizeL2>(2, 2);
    rules["GRN"] = rule_for<Grn>(1, 1);
    rules["GroupNormalization"] = rule_for<GroupNormalization>(3, 3);
    rules["BatchNormInference"] = rule_for<BatchNorm>(5, 5);
}

}  // namespace keel
