#pragma once

#include "ops/steps.hpp"

namespace keel {

/// x * cos + turned(x) * sin along the last axis. The inputs are x, cos and sin.
class Rope : public Operation {
public:
    explicit Rope(Pairing pairs) : pairing(pairs) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (start) return {inputs[0].shape()};
        return {broadcast_shapes(inputs[0].shape(), broadcast_shapes(inputs[1].shape(), inputs[2].shape()))};
    }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        const std::int64_t first = start.value_or(0);
        const auto part = [&](const TensorRef& tensor, std::int64_t from, std::int64_t end) {
            return tensor.viewed(tensor.view.broadcast_to(shape).sliced(shape.size() - 1, from, end - from));
        };
        Shape table = shape;
        if (start) table.back() = inputs[1].shape().back();
        outputs[0].tensor = lowering.allocate_for(outputs[0]);
        if (first > 0) lowering.copy(part(inputs[0].tensor, 0, first), part(outputs[0].tensor, 0, first));
        const TensorRef output = part(outputs[0].tensor, first, shape.back());
        lowering.emit({.params = RopeParams{.pairing = pairing}},
                      {part(inputs[0].tensor, first, shape.back()), broadcast(inputs[1].tensor, table),
                       broadcast(inputs[2].tensor, table)},
                      output.viewed(output.view.with_new_axis(0)));
    }

    Pairing pairing;
    std::optional<std::int64_t> start;  ///< where cos and sin cover only a part of each row. The rest is copied
};

}  // namespace keel
