// [..., L] -> [..., K]: the indices of the K that rank first, in order. K is at most L, and a sort has K = L.
#pragma once

namespace keel {

/// NaN is the largest value, -0 equals +0, and the lower index comes first among equals.
struct RankingParams {
    bool smallest_first = false;
    bool operator==(const RankingParams&) const = default;
};

struct TopKParams : RankingParams {};

}  // namespace keel
