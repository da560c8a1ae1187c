#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Which keys sparse attention keeps: from the picks [..., P] of each query, a boolean [..., keys].
/// Then, each where there is one: the score [..., candidates] of each candidate, without which no pick is dead; the
/// keys [candidates, members] of each candidate, without which it is a key itself; and keys [..., E] that are kept
/// anyway. A pick whose score is not above minus infinity is dead. Picks and keys outside their range are skipped.
class PickedKeys : public Operation {
public:
    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::boolean;
    }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;
    bool rounds_output() const override { return false; }

    std::int64_t keys = 0;
    bool has_scores = false;
    bool has_members = false;
    bool has_extra = false;
};

}  // namespace keel
