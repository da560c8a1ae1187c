// The operands of the expression -> [...].
#pragma once

namespace keel {

struct ElementwiseParams {
    bool operator==(const ElementwiseParams&) const = default;
};

}  // namespace keel
