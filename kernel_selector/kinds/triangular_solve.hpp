// A [..., N, N], B [..., N, K] -> X [..., N, K], where A X = B. Nothing above the diagonal of A is read.
// A row of X is made from the earlier rows as they were stored.
#pragma once

namespace keel {

struct TriangularSolveParams {
    bool operator==(const TriangularSolveParams&) const = default;
};

}  // namespace keel
