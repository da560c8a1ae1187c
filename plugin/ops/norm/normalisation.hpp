// Normalisations that take a few steps each. The steps run in f32 or f64, and only the last result is rounded.
#pragma once

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {

class Normalisation : public Operation {
public:
    bool rounds_output() const override { return false; }

protected:
    using enum ScalarOp;

    /// Channels are axis 1 of the first input, and every other input has one value for each.
    static std::int64_t count_channels(const Values& inputs) {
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

    static std::vector<TensorRef> with_channel_values(const TensorRef& data, const Values& inputs) {
        std::vector<TensorRef> tensors = {data};
        for (std::size_t i = 1; i < inputs.size(); ++i)
            tensors.push_back(along_axis(inputs[i].tensor, 1, data.view.rank()));
        return tensors;
    }
};

class NormalizeL2 : public Normalisation {
public:
    /// `with_epsilon` is add or maximum. A second input lists the axes, which are otherwise the channels.
    NormalizeL2(double epsilon, ScalarOp with_epsilon) : epsilon_(epsilon), with_epsilon_(with_epsilon) {}

    bool reads_on_host(std::size_t input) const override { return input == 1; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs.size() == 1) count_channels(inputs);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape axes = normalise_axes(inputs.size() > 1 ? inputs[1].integers() : Shape{1}, inputs[0].rank());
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

class GroupNormalization : public Normalisation {
public:
    GroupNormalization(std::int64_t groups, double epsilon) : groups_(groups), epsilon_(epsilon) {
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
    BatchNorm(double epsilon, bool data_is_third) : epsilon_(epsilon), data_is_third_(data_is_third) {}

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

}  // namespace keel
