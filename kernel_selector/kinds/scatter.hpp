// data [..., L], indices [..., U], updates [..., U] -> [..., L]: the data, with the updates made in order.
// Indices follow the rule of a gather.
#pragma once

#include <optional>

#include "kernel_selector/expression.hpp"

namespace keel {

struct ScatterParams {
    /// How an element is made from its old value and an update. With none, the update replaces it.
    std::optional<ScalarOp> join;
    bool operator==(const ScatterParams&) const = default;
};

}  // namespace keel
