// Operations that sum along axes.
#pragma once

#include "frontends/openvino/layer.hpp"
#include "ops/elementwise/elementwise.hpp"

namespace keel {

/// A second input is the mask.
class Softmax : public Operation {
public:
    explicit Softmax(const Layer& layer);

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    std::int64_t axis;
    SoftmaxParams params;
};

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

/// Along any axes: those of a second input, those of an attribute, or all from `first_axis_` on.
class Mvn : public Operation {
public:
    explicit Mvn(const Layer& layer);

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
    std::int64_t first_axis_ = 1;
};

class Reduce : public Operation {
public:
    Reduce(Reduction kind, bool keep) : reduction(kind), keep_dims(keep) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool reads_on_host(std::size_t input) const override { return input == 1; }

    Reduction reduction;
    bool keep_dims;
};

}  // namespace keel
