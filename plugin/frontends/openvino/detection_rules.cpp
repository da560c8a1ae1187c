// Layers that make, rank and suppress boxes.
#include <cmath>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/detection/heads.hpp"
#include "ops/detection/priors.hpp"
#include "ops/detection/proposals.hpp"
#include "ops/suppression/nms.hpp"

namespace keel {
namespace {

using enum Takes;

constexpr std::int64_t most_boxes = std::numeric_limits<std::int32_t>::max();

std::int64_t count_of(const Layer& layer, const std::string& name,
                      std::optional<std::int64_t> otherwise = std::nullopt) {
    return layer.integer_within(name, 0, most_boxes, otherwise);
}

/// -1 is none.
std::int64_t limit_of(const Layer& layer, const std::string& name) {
    return layer.integer_within(name, -1, most_boxes, -1);
}

std::vector<float> positive_list(const Layer& layer, const std::string& name) {
    std::vector<float> values = layer.singles(name);
    for (const float value : values) {
        if (!(value > 0) || std::isinf(value))
            refuse("attribute {} holds {}, which is no positive number", name, value);
    }
    return values;
}

NmsAttributes read_nms(const Layer& layer, BoxForm form) {
    // OpenVINO takes a threshold that is left out to be 0, and gives each version the meaning of the last.
    return {.form = form,
            .sorts_by_score = layer.flag("sort_result_descending", true),
            .is_inclusive = form < BoxForm::clockwise,
            .has_default_threshold = true,
            .index_type = layer.index_type("output_type", ElementType::i64),
            .outputs = layer.opset < 5 ? 1 : std::clamp<std::size_t>(layer.output_count, 1, 3)};
}

OperationPtr read_multiclass(const Layer& layer, SuppressionParams suppression, float decayed_threshold = 0) {
    suppression.margin = layer.flag("normalized", true) ? 0 : 1;
    return make_multiclass_nms(
        {.suppression = suppression,
         .score_threshold = layer.single("score_threshold", 0),
         .decayed_threshold = decayed_threshold,
         .background = layer.integer("background_class", -1),
         .candidates = limit_of(layer, "nms_top_k"),
         .detections = limit_of(layer, "keep_top_k"),
         .order = layer.enumerator<DetectionOrder>("sort_result_type", {"none", "score", "classid"}),
         .sorts_across_images = layer.flag("sort_result_across_batch", false),
         .index_type = layer.index_type("output_type", ElementType::i64)});
}

OperationPtr read_multiclass_nms(const Layer& layer) {
    const float eta = layer.single("nms_eta", 1);
    if (!(eta >= 0 && eta <= 1)) refuse("attribute nms_eta is {}, which is not from 0 to 1", eta);
    return read_multiclass(layer, {.threshold = layer.single("iou_threshold", 0), .is_inclusive = true, .eta = eta});
}

OperationPtr read_matrix_nms(const Layer& layer) {
    const bool is_linear = layer.choice("decay_function", {"linear", "gaussian"}) == "linear";
    return read_multiclass(layer,
                           {.method = is_linear ? SuppressionMethod::linear_matrix : SuppressionMethod::gaussian_matrix,
                            .spread = layer.single("gaussian_sigma", 2),
                            .needs_contact = true},
                           layer.single("post_threshold", 0));
}

OperationPtr read_detection_output(const Layer& layer) {
    const Shape kept = layer.integers("keep_top_k");
    if (kept.empty() || kept[0] < -1 || kept[0] > most_boxes)
        refuse("attribute keep_top_k is '{}', and must start with a count or -1", layer.text("keep_top_k"));
    const std::string corner = "caffe.priorboxparameter.corner";
    SsdHeadAttributes attributes{
        .classes = layer.opset < 8 ? layer.integer_within("num_classes", 1, most_boxes) : dynamic_dim,
        .background = layer.integer("background_label_id", 0),
        .candidates = limit_of(layer, "top_k"),
        .detections = kept[0],
        .overlap_threshold = layer.single("nms_threshold"),
        .score_threshold = layer.single("confidence_threshold", 0),
        .objectness_threshold = layer.single("objectness_score", 0),
        .moves_corners = layer.choice("code_type", {corner, "caffe.priorboxparameter.center_size"}) == corner,
        .shares_boxes = layer.flag("share_location", true),
        .has_variances = !layer.flag("variance_encoded_in_target", false),
        .clips_before = layer.flag("clip_before_nms", false),
        .clips_after = layer.flag("clip_after_nms", false),
        .takes_best_class = layer.flag("decrease_label_id", false)};
    const std::array size = {layer.single("input_width", 1), layer.single("input_height", 1)};
    if (!layer.flag("normalized", false)) attributes.image_size = size;
    return make_ssd_head(attributes);
}

OperationPtr read_rcnn_head(const Layer& layer) {
    if (layer.flag("class_agnostic_box_regression", false))
        refuse("Keel does not act on its attribute class_agnostic_box_regression");
    const std::vector<float> weights = layer.singles("deltas_weights");
    if (weights.size() != 4) refuse("attribute deltas_weights has {} values, and must have 4", weights.size());
    return make_rcnn_head({.classes = count_of(layer, "num_classes"),
                           .kept_in_class = count_of(layer, "post_nms_count"),
                           .detections = count_of(layer, "max_detections_per_image"),
                           .overlap_threshold = layer.single("nms_threshold"),
                           .score_threshold = layer.single("score_threshold"),
                           .most_growth = layer.single("max_delta_log_wh"),
                           .weights = weights});
}

OperationPtr read_region_yolo(const Layer& layer) {
    layer.ignore("anchors");  // they are for whoever reads the output
    const std::int64_t regions = count_of(layer, "num");
    const std::int64_t masked = std::ssize(layer.integers("mask"));
    const std::array axes = {layer.integer("axis", 1), layer.integer("end_axis", 3)};
    const bool has_softmax = layer.flag("do_softmax", true);
    return make_yolo_head({.anchors = has_softmax ? regions : masked,
                           .coordinates = layer.integer_within("coords", 2, most_boxes),
                           .classes = count_of(layer, "classes"),
                           .joined_axes = has_softmax ? std::optional(axes) : std::nullopt});
}

OperationPtr read_reorg_yolo(const Layer& layer) {
    const Shape strides = layer.integers("stride");
    if (strides.empty() || strides[0] < 1 || strides != Shape(strides.size(), strides[0]))
        refuse("attribute stride is '{}', and must be one positive number for both axes", layer.text("stride"));
    return make_yolo_reordering(strides[0]);
}

OperationPtr read_proposal(const Layer& layer) {
    const bool is_continuous = layer.choice("framework", {"", "tensorflow"}) == "tensorflow";
    const GridProposalAttributes attributes{.limits = {.candidates = count_of(layer, "pre_nms_topn"),
                                                       .proposals = count_of(layer, "post_nms_topn"),
                                                       .overlap_threshold = layer.single("nms_thresh"),
                                                       .least_size = layer.single("min_size"),
                                                       .margin = is_continuous ? 0.0F : 1.0F},
                                            .base_size = layer.single("base_size"),
                                            .ratios = positive_list(layer, "ratio"),
                                            .scales = positive_list(layer, "scale"),
                                            .stride = layer.single("feat_stride"),
                                            .shift_divisor = layer.single("box_coordinate_scale", 1),
                                            .growth_divisor = layer.single("box_size_scale", 1),
                                            .clips_before = layer.flag("clip_before_nms", true),
                                            .clips_after = layer.flag("clip_after_nms", false),
                                            .normalises = layer.flag("normalize", false),
                                            .is_continuous = is_continuous,
                                            .gives_scores = layer.opset >= 4 && layer.output_count > 1};
    if (attributes.ratios.size() * attributes.scales.size() > limits::list_length)
        refuse("it has more than {} anchors", limits::list_length);
    return make_grid_proposals(attributes);
}

ProposalLimits read_limits(const Layer& layer) {
    return {.candidates = count_of(layer, "pre_nms_count"),
            .proposals = count_of(layer, "post_nms_count"),
            .overlap_threshold = layer.single("nms_threshold"),
            .least_size = layer.single("min_size")};
}

OperationPtr read_generate_proposals(const Layer& layer) {
    if (layer.single("nms_eta", 1) != 1) refuse("attribute nms_eta must be 1, as it must in OpenVINO");
    ProposalLimits limits = read_limits(layer);
    limits.margin = layer.flag("normalized", true) ? 0 : 1;
    return make_batch_proposals(limits, layer.index_type("roi_num_type", ElementType::i64));
}

PriorGridAttributes read_prior_grid(const Layer& layer, bool clips) {
    std::vector<float> given = layer.singles("variance");
    if (given.size() <= 1) given.resize(4, given.empty() ? 0.1F : given[0]);
    if (given.size() != 4) refuse("attribute variance has {} values, and must have 0, 1 or 4", given.size());
    return {.offset = layer.single("offset"),
            .clips = layer.flag("clip", clips),
            .variances = {given[0], given[1], given[2], given[3]}};
}

/// Each once, and 1 first.
std::vector<float> aspect_ratios(const Layer& layer) {
    const bool flips = layer.flag("flip", false);
    std::vector<float> ratios = {1};
    for (const float ratio : positive_list(layer, "aspect_ratio")) {
        if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
        ratios.push_back(ratio);
        if (flips) ratios.push_back(1 / ratio);
    }
    return ratios;
}

void add_prior(std::vector<Prior>& priors, float size, float ratio, float x = 0, float y = 0, bool is_cut = false) {
    if (std::ssize(priors) >= limits::list_length) refuse("it has more than {} priors in a cell", limits::list_length);
    priors.push_back({size * std::sqrt(ratio), size / std::sqrt(ratio), x, y, is_cut});
}

/// Each size fills a square of its own side with `density` priors along each axis, a whole number of pixels apart.
std::vector<Prior> dense_priors(const std::vector<float>& sizes, const std::vector<float>& densities,
                                const std::vector<float>& ratios) {
    std::vector<Prior> priors;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        if (sizes[i] != std::floor(sizes[i]) || densities[i] != std::floor(densities[i]) || densities[i] > 256)
            refuse("attributes fixed_size and density must hold whole numbers, and a density is 256 at most");
        const auto density = static_cast<int>(densities[i]);
        const float apart = std::floor(sizes[i] / densities[i]);
        const auto place = [&](int step) {
            return (static_cast<float>(step) + 0.5F) * apart - std::floor(sizes[i] / 2);
        };
        for (const float ratio : ratios) {
            for (int cell = 0; cell < density * density; ++cell)
                add_prior(priors, sizes[i], ratio, place(cell % density), place(cell / density), true);
        }
    }
    return priors;
}

OperationPtr read_prior_box(const Layer& layer) {
    PriorGridAttributes attributes = read_prior_grid(layer, false);
    attributes.is_relative = !layer.flag("scale_all_sizes", true);
    const float step = layer.single("step", 0);
    if (step > 0) attributes.steps = {step, step};
    if (step == 0) attributes.offset = 0.5F;
    attributes.has_square_cells = step == -1 && attributes.is_relative;
    if (!(step >= 0) && !attributes.has_square_cells) refuse("attribute step is {}, and cannot be negative", step);

    const std::vector<float> ratios = aspect_ratios(layer);
    const std::vector<float> least = positive_list(layer, "min_size");
    const std::vector<float> most = positive_list(layer, "max_size");
    const std::vector<float> fixed = positive_list(layer, "fixed_size");
    const std::vector<float> fixed_ratios = positive_list(layer, "fixed_ratio");
    const std::vector<float> densities = positive_list(layer, "density");
    const bool is_square_second = layer.flag("min_max_aspect_ratios_order", true);
    // In these, OpenVINO counts other priors than it makes.
    if (most.size() > (attributes.is_relative ? 0 : least.size()) || densities.size() != fixed.size() ||
        (!fixed.empty() &&
         (!least.empty() || attributes.is_relative || (!fixed_ratios.empty() && fixed_ratios.size() != ratios.size()))))
        refuse("its lists of sizes, ratios and densities do not fit each other");

    std::vector<Prior>& priors = attributes.priors =
        dense_priors(fixed, densities, fixed_ratios.empty() ? ratios : fixed_ratios);
    for (std::size_t i = 0; i < least.size(); ++i) {
        add_prior(priors, least[i], 1);
        if (i < most.size() && is_square_second) add_prior(priors, std::sqrt(least[i] * most[i]), 1);
        for (std::size_t k = 1; k < ratios.size() && (!attributes.is_relative || i + 1 == least.size()); ++k)
            add_prior(priors, least[attributes.is_relative ? 0 : i], ratios[k]);
        if (i < most.size() && !is_square_second) add_prior(priors, std::sqrt(least[i] * most[i]), 1);
    }
    return make_prior_grid(attributes);
}

OperationPtr read_clustered_priors(const Layer& layer) {
    PriorGridAttributes attributes = read_prior_grid(layer, true);
    const std::vector<float> widths = layer.singles("width");
    const std::vector<float> heights = layer.singles("height");
    if (widths.size() != heights.size()) refuse("it has {} widths and {} heights", widths.size(), heights.size());
    for (std::size_t i = 0; i < widths.size(); ++i) attributes.priors.push_back({widths[i], heights[i]});
    const float both = layer.single("step", 0);
    std::array steps = {layer.single("step_w", 0), layer.single("step_h", 0)};
    std::ranges::replace(steps, 0.0F, both);
    if (steps[0] != 0 || steps[1] != 0) attributes.steps = steps;
    return make_prior_grid(attributes);
}

OperationPtr read_anchor_grid(const Layer& layer) {
    return make_anchor_grid({.rows = count_of(layer, "h", 0),
                             .columns = count_of(layer, "w", 0),
                             .x_step = layer.single("stride_x", 0),
                             .y_step = layer.single("stride_y", 0),
                             .is_flat = layer.flag("flatten", true)});
}

}  // namespace

void add_detection_rules(LayerRules& rules) {
    rules["NonMaxSuppression"] = {
        {floats, floats, optionally, integers, floats, floats, floats}, [](const Layer& layer) {
            return make_nms(read_nms(layer, layer.enumerator<BoxForm>("box_encoding", {"corner", "center"})));
        }};
    rules["NMSRotated"] = {{floats, floats, integers, floats, floats},
                           [](const Layer& layer) {
                               return make_nms(read_nms(
                                   layer, layer.flag("clockwise", true) ? BoxForm::clockwise : BoxForm::anticlockwise));
                           },
                           13};
    rules["MulticlassNms"] = {{floats, floats, optionally, integers}, read_multiclass_nms, 8};
    rules["MatrixNms"] = {{floats, floats}, read_matrix_nms, 8};
    rules["DetectionOutput"] = {{floats, floats, floats, optionally, floats, floats}, read_detection_output};
    rules["RegionYolo"] = {{floats}, read_region_yolo};
    rules["ReorgYolo"] = {{any}, read_reorg_yolo};
    rules["Proposal"] = {{floats, floats, floats}, read_proposal};
    rules["GenerateProposals"] = {{floats, floats, floats, floats}, read_generate_proposals, 9};
    rules["PriorBox"] = {{integers, integers}, read_prior_box};
    rules["PriorBoxClustered"] = {{integers, integers}, read_clustered_priors};
    rules["ExperimentalDetectronDetectionOutput"] = {{floats, floats, floats, floats}, read_rcnn_head, 6};
    rules["ExperimentalDetectronGenerateProposalsSingleImage"] = {
        {floats, floats, floats, floats},
        [](const Layer& layer) { return make_image_proposals(read_limits(layer)); },
        6};
    rules["ExperimentalDetectronPriorGridGenerator"] = {{floats, floats, floats}, read_anchor_grid, 6};
    rules["ExperimentalDetectronTopKROIs"] = {
        {floats, floats}, [](const Layer& layer) { return make_best_regions(count_of(layer, "max_rois")); }, 6};
}

}  // namespace keel
