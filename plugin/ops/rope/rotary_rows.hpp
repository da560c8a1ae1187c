#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Looks up the cos and sin of a Rope. The inputs are two tables [positions, R / 2] with one number for each pair, and
/// the tokens' positions [B, T]. Each output is [B, 1, T, R], in f32.
class RotaryRows : public Operation {
public:
    explicit RotaryRows(Pairing pairs) : pairing(pairs) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::f32;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool rounds_output() const override { return false; }
    bool lowers_like(const Operation& other) const override;

    /// A table with each number twice, as [positions, 2, R / 2] or [positions, R / 2, 2].
    TensorView doubled(const TensorView& table) const;

    Pairing pairing;

    /// The tables are [positions, R] in f32 already. Rows in sequence, whose positions the host knows, are then a view.
    bool has_whole_rows = false;
};

}  // namespace keel
