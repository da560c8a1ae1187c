// sorted data [...] at index 0 of the searched axis, values [...] -> [...]: how many elements come before each value.
// Both hold integers, or neither does. The order is that of a top-k: NaN is the largest value, and -0 equals +0.
#pragma once

#include "kernel_selector/kinds/gather.hpp"

namespace keel {

struct SearchParams {
    IndexedAxis axis;
    bool after_equals = false;  ///< whether the elements that equal a value come before it
    bool operator==(const SearchParams&) const = default;
};

}  // namespace keel
