// The rotary embedding: one or two parts [..., D], then cos and sin [..., R] that rotate the first -> [parts, ..., D].
// With the parts K and V and a view of the cache as its output, it is the cache write.
// A last input [..., 1] may give the row that is read or written.
#pragma once

#include "kernel_selector/kinds/gather.hpp"

namespace keel {

/// y[i] = x[i] * cos[i] + turned[i] * sin[i] for i below R, where a pair (a, b) turns to (-b, a).
enum class Pairing { none, halves, neighbours };

/// Whether an index moves each row of a rope where it is read, or where it is written.
enum class RowIndex { none, of_input, of_output };

struct RopeParams {
    Pairing pairing = Pairing::none;
    RowIndex row_index = RowIndex::none;
    IndexedAxis axis;  ///< that `row_index` moves along
    bool operator==(const RopeParams&) const = default;
};

}  // namespace keel
