// Region proposals: anchors are moved by their regressions, and the best of them that do not overlap are kept.
#pragma once

#include "graph/operation.hpp"

namespace keel {

struct ProposalLimits {
    std::int64_t candidates = 0;
    std::int64_t proposals = 0;
    float overlap_threshold = 0;
    float least_size = 0;
    float margin = 1;  ///< as in SuppressionParams
};

struct GridProposalAttributes {
    ProposalLimits limits;
    float base_size = 0;
    std::vector<float> ratios;
    std::vector<float> scales;
    float stride = 1;
    float shift_divisor = 1;
    float growth_divisor = 1;
    bool clips_before = true;  ///< suppression
    bool clips_after = false;
    bool normalises = false;

    /// TensorFlow's rule: y comes before x, and anchors are centred on 0, not rounded, and clipped to the image.
    bool is_continuous = false;
    bool gives_scores = false;
};

/// Makes its own anchors. The inputs are scores [B, 2 A, H, W], whose second half counts, regressions [B, 4 A, H, W],
/// and the image's height, width and one or two scales. Each image gets rows of (image, box) up to one that starts
/// with -1.
OperationPtr make_grid_proposals(const GridProposalAttributes& attributes);

/// The inputs are each image's height, width and scales, anchors [H, W, A, 4], regressions [B, 4 A, H, W] and scores
/// [B, A, H, W]. The outputs are the boxes and scores of all images, and each image's count.
OperationPtr make_batch_proposals(const ProposalLimits& limits, ElementType count_type);

/// The same with no axis of images, and with anchors [H W A, 4]. The boxes and scores are filled up with zeros.
OperationPtr make_image_proposals(const ProposalLimits& limits);

/// Of regions [R, 4], the `count` with the best scores [R], filled up with zeros.
OperationPtr make_best_regions(std::int64_t count);

}  // namespace keel
