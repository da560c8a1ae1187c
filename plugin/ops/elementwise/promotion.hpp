#pragma once

#include <algorithm>

#include "base/elements.hpp"
#include "ops/elementwise/unfused.hpp"

namespace keel {

/// Converts its two inputs to one type: floats win over integers, those over booleans, and else the wider wins.
class PromoteTypes : public Operation {
public:
    /// With `scalars_yield`, an input with no axis takes the type of another of its kind, as in PyTorch.
    /// `beyond_i64` is the type for a u64 and a signed integer.
    PromoteTypes(bool scalars_yield, ElementType beyond_i64) : scalars_yield_(scalars_yield), beyond_i64_(beyond_i64) {}

    ElementType output_type(std::size_t /*output*/, const Values& inputs) const override {
        if (ranks_matter(inputs) && inputs[0].known_shape && inputs[1].known_shape &&
            (inputs[0].rank() == 0) != (inputs[1].rank() == 0))
            return inputs[inputs[0].rank() == 0 ? 1 : 0].type;
        return common_type(inputs[0].type, inputs[1].type);
    }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (ranks_matter(inputs) && !(inputs[0].known_shape && inputs[1].known_shape))
            refuse("its type depends on the ranks of its inputs, and one is open");
        return {inputs[0].shape(), inputs[1].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            Values output = {outputs[i]};
            ConvertLike(outputs[i].type).lower(lowering, {inputs[i]}, output);
            outputs[i] = output[0];
        }
    }

private:
    static int kind_of(ElementType type) { return is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

    bool ranks_matter(const Values& inputs) const {
        return scalars_yield_ && inputs[0].type != inputs[1].type && kind_of(inputs[0].type) == kind_of(inputs[1].type);
    }

    ElementType common_type(ElementType first, ElementType second) const {
        using enum ElementType;
        if (first == second) return first;
        if (kind_of(first) != kind_of(second)) return kind_of(first) > kind_of(second) ? first : second;
        if (is_signed_integer(first) == is_signed_integer(second)) {
            if (bit_width(first) == bit_width(second)) return f32;  // of f16 and bf16
            return bit_width(first) > bit_width(second) ? first : second;
        }
        if (is_signed_integer(second)) std::swap(first, second);
        const int bits = std::max(bit_width(first), 2 * bit_width(second));
        return bits == 16 ? i16 : bits == 32 ? i32 : bits == 64 ? i64 : beyond_i64_;
    }

    bool scalars_yield_;
    ElementType beyond_i64_;
};

}  // namespace keel
