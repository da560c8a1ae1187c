// data [...] at index 0 of the gathered axis, indices [...] -> [...].
// A negative index counts from the end. One that is still outside the axis is an error.
#pragma once

#include <cstdint>

namespace keel {

/// The axis along which an index moves. The view itself stays at index 0 of it.
struct IndexedAxis {
    std::int64_t size = 0;
    std::int64_t stride = 0;
    bool operator==(const IndexedAxis&) const = default;
};

struct GatherParams {
    IndexedAxis axis;
    bool operator==(const GatherParams&) const = default;
};

}  // namespace keel
