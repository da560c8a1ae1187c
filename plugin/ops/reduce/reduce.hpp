#pragma once

#include "ops/steps.hpp"

namespace keel {

/// The second input lists the axes.
class Reduce : public Operation {
public:
    Reduce(Reduction kind, bool keep) : reduction(kind), keep_dims(keep) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (keep_dims && !inputs[1].has_data()) return {Shape(shape.size(), dynamic_dim)};
        const Shape axes = normalise_axes(inputs[1].integers(), shape.size());
        if (!keep_dims) return {AxesLast(shape, axes).kept};
        for (const std::int64_t axis : axes) shape[axis] = 1;
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef reduced =
            reduce_along(lowering, reduction, inputs[0].tensor, normalise_axes(inputs[1].integers(), inputs[0].rank()));
        outputs[0].tensor = reduced.viewed(TensorView::dense(reduced.view.type, outputs[0].shape()));
    }

    bool reads_on_host(std::size_t input) const override { return input == 1; }

    Reduction reduction;
    bool keep_dims;
};

}  // namespace keel
