#pragma once

#include "ops/elementwise/elementwise.hpp"

namespace keel {

/// Along the last axis.
class Norm : public Fusable {
public:
    explicit Norm(const NormParams& params) : params_(params) {}

    std::shared_ptr<Fusable> clone() const override { return std::make_shared<Norm>(*this); }
    bool takes_epilogue(const Values& /*inputs*/) const override { return true; }
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        return {broadcast_with_operands(inputs[0].shape(), inputs)};
    }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    const NormParams& params() const { return params_; }

private:
    NormParams params_;
};

/// Along any axes: those of a second input, the stated ones, or else all from `first_axis` on.
class Mvn : public Operation {
public:
    Mvn(double epsilon, bool epsilon_inside_root, bool by_variance, Shape stated_axes = {}, std::int64_t first_axis = 1)
        : params{.epsilon = static_cast<float>(epsilon), .epsilon_inside_root = epsilon_inside_root},
          normalise_variance(by_variance),
          epsilon_(epsilon),
          stated_axes_(std::move(stated_axes)),
          first_axis_(first_axis) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input == 1; }

    bool rounds_output() const override { return normalise_variance; }

    NormParams params;
    bool normalise_variance;

private:
    Shape axes_of(const Values& inputs) const;

    double epsilon_;
    Shape stated_axes_;
    std::int64_t first_axis_;
};

}  // namespace keel
