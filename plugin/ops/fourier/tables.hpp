// The tables that go with a Fourier transform. They follow from a few numbers, so the host fills them, as it does a
// Range.
#pragma once

#include <array>

#include "graph/operation.hpp"

namespace keel {

/// a0 - a1 cos(x) + a2 cos(2 x) over one period, at as many points as its input says.
class CosineWindow : public Operation {
public:
    /// A periodic window lacks the point that ends the period.
    CosineWindow(const std::array<double, 3>& terms, bool is_periodic, ElementType type)
        : terms_(terms), is_periodic_(is_periodic), type_(type) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool reads_on_host(std::size_t /*input*/) const override { return true; }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    std::array<double, 3> terms_;
    bool is_periodic_;
    ElementType type_;
};

/// [bins, bands]: triangles with a peak of 1, whose corners are spaced evenly in mels and then rounded down to bins.
/// The inputs are the count of bands, the length of the transform, the sample rate, and the two edges in hertz.
class MelWeights : public Operation {
public:
    explicit MelWeights(ElementType type) : type_(type) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool reads_on_host(std::size_t /*input*/) const override { return true; }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    ElementType type_;
};

}  // namespace keel
