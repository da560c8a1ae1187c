#pragma once

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "graph/operation.hpp"

namespace keel {

/// The same bits as another type of the same width.
class BitCast : public Operation {
public:
    BitCast(ElementType from, ElementType to) : to_(to) {
        // Smaller floats are held as f32, and a boolean is only 0 or 1.
        const auto keeps_bits = [](ElementType type) {
            return !is_weight_only(type) && type != ElementType::boolean && storage_type(type) == type;
        };
        if (!keeps_bits(from) || !keeps_bits(to) || bit_width(from) != bit_width(to))
            refuse("Keel does not read the bits of {} as {}", to_string(from), to_string(to));
    }

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return to_; }
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
    bool rounds_output() const override { return false; }

    /// It copies integers, since a copy of floats may change the bits of a NaN.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        TensorRef source = inputs[0].tensor;
        if (source.view.type != inputs[0].type)
            lowering.copy(inputs[0].tensor, source = lowering.allocate_for(inputs[0]));
        const ElementType bits = to_ == ElementType::f32   ? ElementType::i32
                                 : to_ == ElementType::f64 ? ElementType::i64
                                                           : to_;
        TensorRef target = lowering.allocate(bits, outputs[0].shape());
        source.view.type = bits;
        lowering.copy(source, target);
        target.view.type = to_;
        outputs[0].tensor = target;
    }

private:
    ElementType to_;
};

}  // namespace keel
