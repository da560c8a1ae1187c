// Ops that work along the last axis, and whose answer depends on the order of its elements.
//
// argmax   [..., L] -> [..., 1]: the index of the element that ranks first
// top_k    [..., L] -> [..., K]: the indices of the K that rank first, in order. K is at most L, and a sort has K = L
// scan     [..., L] -> [..., L]: running sums. Reversed views give sums from the end
// scatter  data [..., L], indices [..., U], updates [..., U] -> [..., L]: the data, with the updates made in order.
//          KernelDesc::gather.axis_size is L, and indices follow the rule of a gather
//
// In a ranking, NaN is the largest value, -0 equals +0, and the lower index comes first among equals.
#pragma once

#include <optional>

#include "kernel_selector/expression.hpp"

namespace keel {

struct SequenceParams {
    bool smallest_first = false;  ///< of a ranking
    bool exclusive = false;       ///< whether a running sum leaves out its own element

    /// How a scatter makes an element from its old value and an update. With none, the update replaces it.
    std::optional<ScalarOp> join;

    bool operator==(const SequenceParams&) const = default;
};

}  // namespace keel
