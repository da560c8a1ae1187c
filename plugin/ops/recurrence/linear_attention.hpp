#pragma once

#include "graph/operation.hpp"

namespace keel {

/// A Recurrence whose operands each have their own number of heads. Neighbouring heads share one that has fewer.
///
///   q, k   [B, T, heads, N]
///   v      [B, T, H, P]
///   decay  [B, T, H, N], a factor
///   state  [B, H, N, P]
///   rate   [B, T, H, 1], for the delta rule only
///
/// Any axis of the last three may be 1. The outputs are y [B, T, the most heads, P], the last state, and, if it
/// `keeps_states`, the state after each token [B, T, H, N, P].
class LinearAttention : public Operation {
public:
    LinearAttention(float scale, bool keeps_states) : scale_(scale), keeps_states_(keeps_states) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return inputs[output == 0 ? RecurrenceInput::query : RecurrenceInput::states].type;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool rounds_output() const override { return false; }

private:
    float scale_;
    bool keeps_states_;
};

}  // namespace keel
