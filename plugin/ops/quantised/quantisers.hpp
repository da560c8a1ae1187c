// The operations that take a model's floats to its codes, and back.
#pragma once

#include "ops/elementwise/elementwise.hpp"

namespace keel {

inline bool holds_codes(ElementType type) {
    return type == ElementType::u8 || type == ElementType::i8;
}

/// round(x / scale) + zero, saturated to `codes`. The inputs are x, the scale and the zero point.
class Quantise : public Elementwise {
public:
    Quantise(ElementType codes, ElementType zero);
};

/// (code - zero) * scale. The inputs are the codes, the scale and the zero point.
OperationPtr dequantise(ElementType codes, ElementType zero, ElementType result);

/// Rounds x to one of `levels` values. The inputs are x, the ends of its range, and the ends of the output's.
class FakeQuantise : public Elementwise {
public:
    FakeQuantise(Expression formula, std::int64_t count) : Elementwise(std::move(formula)), levels(count) {}

    std::int64_t levels;
};

/// The scale and the zero point, both in f32, with which u8 codes span the whole input.
class CodeRange : public Operation {
public:
    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::f32;
    }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {{}, {}}; }
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool rounds_output() const override { return false; }
};

}  // namespace keel
