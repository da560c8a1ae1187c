// The operations that are non-maximum suppression and no more. The number of their results depends on the data.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// `corners` are any two that are opposite. The rotated forms are a centre, a size, and an angle in that direction.
enum class BoxForm { corners, centre_and_size, clockwise, anticlockwise };

struct NmsAttributes {
    BoxForm form = BoxForm::corners;
    bool sorts_by_score = false;         ///< across images and classes
    bool is_inclusive = false;           ///< whether an overlap that equals the threshold suppresses a box
    bool has_default_threshold = false;  ///< of 0 for the scores. Otherwise any score counts where none is given
    ElementType index_type = ElementType::i64;
    std::size_t outputs = 1;
};

/// The inputs are boxes [B, N, 4 or 5] and scores [B, C, N]. Any of these may follow: the most boxes for each class,
/// the threshold of overlap, that of the scores, and the sigma of soft suppression.
/// The outputs are rows of (image, class, box), rows of (image, class, score), and their count.
OperationPtr make_nms(const NmsAttributes& attributes);

enum class DetectionOrder { any, by_score, by_class };

struct MulticlassNmsAttributes {
    SuppressionParams suppression;
    float score_threshold = 0;    ///< a score that equals it counts only where the method is greedy
    float decayed_threshold = 0;  ///< what a score must exceed after a matrix method
    std::int64_t background = -1;
    std::int64_t candidates = -1;  ///< for each class. A negative limit is none
    std::int64_t detections = -1;  ///< for each image
    DetectionOrder order = DetectionOrder::any;
    bool sorts_across_images = false;
    ElementType index_type = ElementType::i64;
};

/// The inputs are boxes [B, N, 4] and scores [B, C, N], or boxes [C, N, 4], scores [C, N], and how many of the N each
/// image has. The outputs are rows of (class, score, box), the index of each among all boxes, and each image's count.
OperationPtr make_multiclass_nms(const MulticlassNmsAttributes& attributes);

}  // namespace keel
