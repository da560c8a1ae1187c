#pragma once

#include "graph/operation.hpp"

namespace keel {

/// x * cos + turned(x) * sin along the last axis. The inputs are x, cos and sin.
class Rope : public Operation {
public:
    explicit Rope(Pairing pairs) : pairing(pairs) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        return {broadcast_shapes(inputs[0].shape(), broadcast_shapes(inputs[1].shape(), inputs[2].shape()))};
    }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        std::vector<TensorRef> tensors;
        for (const Value& input : inputs)
            tensors.push_back(input.tensor.viewed(input.tensor.view.broadcast_to(outputs[0].shape())));
        const TensorRef& output = outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.emit({.params = RopeParams{.pairing = pairing}}, tensors, output.viewed(output.view.with_new_axis(0)));
    }

    Pairing pairing;
};

}  // namespace keel
