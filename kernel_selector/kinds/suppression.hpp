// Non-maximum suppression. f32 boxes [..., N, 4], f32 scores [..., N] -> f32 [..., N]: the score with which each box is
// kept. NaN marks a box that takes no part, and in the output one that is not kept.
// A box is x0, y0, x1, y1. With five numbers it is a centre, a width, a height, and an angle from x toward y.
// Overlap is intersection over union, and is 0 where either box has no area.
#pragma once

#include <cstdint>
#include <limits>

namespace keel {

/// Only `soft` looks for the best score. The others take the boxes in their order.
enum class SuppressionMethod : std::int32_t {
    greedy,  ///< keeps a box unless its overlap with one that is kept passes the threshold
    soft,    ///< keeps the best box, and multiplies each other score by exp(-spread * overlap^2)

    // These keep every box. With o its overlap with an earlier box, and m the largest overlap of that box with one
    // before it, a score is multiplied by the least of 1 and of:
    linear_matrix,    ///< (1 - o) / (1 - m + 1e-10)
    gaussian_matrix,  ///< exp(spread * (m^2 - o^2))
};

struct SuppressionParams {
    SuppressionMethod method = SuppressionMethod::greedy;
    std::int64_t most_kept = std::numeric_limits<std::int64_t>::max();
    float threshold = 0.5F;
    bool is_inclusive = false;  ///< whether an overlap that equals the threshold passes it
    float eta = 1;              ///< each box that is kept multiplies a threshold that is over 0.5 by this
    float spread = 0;
    float least_score = 0;  ///< `soft` drops a box once it has lowered its score to this

    /// Added to each width and height: 1 where corners are the indices of pixels.
    float margin = 0;
    bool needs_contact = false;  ///< whether boxes that only their margins join have no overlap

    bool operator==(const SuppressionParams&) const = default;
};

}  // namespace keel
