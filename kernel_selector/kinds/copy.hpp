// [...] -> [...], as an expression of one operand.
#pragma once

namespace keel {

struct CopyParams {
    bool operator==(const CopyParams&) const = default;
};

}  // namespace keel
