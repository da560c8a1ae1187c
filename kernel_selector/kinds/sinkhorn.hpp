// Logits [..., N, N] -> [..., N, N], whose rows and columns each sum to about 1.
// It starts from the softmax of each row, plus epsilon. Then it divides the columns, the rows, the columns and so on,
// each by its sum plus epsilon.
#pragma once

#include <cstdint>

namespace keel {

/// A work-item holds a whole matrix in its registers.
inline constexpr std::int64_t largest_sinkhorn_side = 8;

struct SinkhornParams {
    float epsilon = 0;
    std::int32_t iterations = 1;  ///< how often the columns are divided
    bool operator==(const SinkhornParams&) const = default;
};

}  // namespace keel
