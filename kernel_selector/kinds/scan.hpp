// [..., L] -> [..., L]: running sums. Reversed views give sums from the end.
#pragma once

namespace keel {

struct ScanParams {
    bool exclusive = false;  ///< whether a sum leaves out its own element
    bool operator==(const ScanParams&) const = default;
};

}  // namespace keel
