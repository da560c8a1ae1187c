#pragma once

#include "graph/operation.hpp"

namespace keel {

/// The inputs and the output are those of kinds/recurrence.hpp, but an input may have size 1 where it broadcasts.
/// Where there are fewer tokens than snapshots, the output keeps room for the rest, which is not written.
class Recurrence : public Operation {
public:
    explicit Recurrence(const RecurrenceParams& given) : params(given) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::f32;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

    /// A state that was rounded for each token would drift.
    bool rounds_output() const override { return false; }

    RecurrenceParams params;
};

}  // namespace keel
