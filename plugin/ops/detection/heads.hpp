// The last layers of detectors, which turn a network's regressions and scores into boxes.
#pragma once

#include <array>

#include "graph/operation.hpp"

namespace keel {

/// A negative limit is none.
struct SsdHeadAttributes {
    std::int64_t classes = dynamic_dim;
    std::int64_t background = 0;
    std::int64_t candidates = -1;  ///< for each class
    std::int64_t detections = -1;  ///< for each image
    float overlap_threshold = 0;
    float score_threshold = 0;
    float objectness_threshold = 0;
    bool moves_corners = true;  ///< otherwise the regressions move the centre and scale the size
    bool shares_boxes = true;   ///< among classes
    bool has_variances = true;
    bool clips_before = false;  ///< suppression
    bool clips_after = false;

    /// MXNet's rule: a prior counts only for its best class after the first, and the labels start at that second class.
    bool takes_best_class = false;

    /// Priors in pixels have a number before each box, and are divided by this width and height.
    std::optional<std::array<float, 2>> image_size;
};

/// The inputs are regressions, scores and priors, and maybe the objectness and regressions of a stage before.
/// The output is [1, 1, rows, 7], with rows of (image, class, score, box) up to one that starts with -1.
OperationPtr make_ssd_head(const SsdHeadAttributes& attributes);

struct RcnnHeadAttributes {
    std::int64_t classes = 0;
    std::int64_t kept_in_class = 0;
    std::int64_t detections = 0;
    float overlap_threshold = 0;
    float score_threshold = 0;
    float most_growth = 0;       ///< of the logarithm of a size
    std::vector<float> weights;  ///< by which each of the four regressions is divided
};

/// The inputs are regions [R, 4], regressions [R, 4 C], scores [R, C], and the image's size, which has no effect.
/// The outputs are boxes, classes and scores, filled up with zeros.
OperationPtr make_rcnn_head(const RcnnHeadAttributes& attributes);

struct YoloHeadAttributes {
    std::int64_t anchors = 0;
    std::int64_t coordinates = 4;
    std::int64_t classes = 0;

    /// With these the classes share a softmax, and the output's axes from the first to the last become one.
    std::optional<std::array<std::int64_t, 2>> joined_axes;
};

/// Of each anchor's channels, x, y, the objectness and the classes go through a sigmoid.
OperationPtr make_yolo_head(const YoloHeadAttributes& attributes);

/// Darknet's reordering from [N, C, H, W] to [N, C * stride^2, H / stride, W / stride].
OperationPtr make_yolo_reordering(std::int64_t stride);

}  // namespace keel
