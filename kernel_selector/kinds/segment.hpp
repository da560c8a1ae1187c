// data [...] at index 0 of the reduced axis, i64 starts [...], i64 ends [...] -> [...].
// Each output reduces the elements from its start up to its end. Both are clamped to the axis. No elements give 0.
#pragma once

#include "kernel_selector/kinds/gather.hpp"

namespace keel {

enum class SegmentReduction {
    sum,
    index_of_maximum,  ///< along the whole axis. NaN is the largest, and the first wins a tie
};

struct SegmentParams {
    IndexedAxis axis;
    SegmentReduction reduction = SegmentReduction::sum;
    std::int64_t longest = 0;  ///< no segment has more elements, which bounds the time of a launch
    bool operator==(const SegmentParams&) const = default;
};

}  // namespace keel
