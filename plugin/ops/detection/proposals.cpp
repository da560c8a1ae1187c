#include "ops/detection/proposals.hpp"

#include <cmath>
#include <numeric>

#include "ops/detection/boxes.hpp"

namespace keel {
namespace {

// Detectron lets a regression grow a box of 16 pixels to 1000 at most.
const double most_growth = std::log(1000.0 / 16);

/// [B, A * fields, H, W] as [B, H, W, A, fields].
TensorRef by_anchor(Lowering& lowering, const TensorRef& planes, std::int64_t fields) {
    const Shape& shape = planes.view.sizes;
    return permuted(lowering.reshape(planes, {shape[0], shape[1] / fields, fields, shape[2], shape[3]}),
                    {0, 3, 4, 1, 2});
}

/// The x and y of a pair that is stored as height and width, or of one number that stands for both.
TensorRef x_and_y(const TensorRef& numbers, std::int64_t first, std::int64_t count = 2) {
    return count == 2 ? columns(numbers, first + 1, 2, -1) : columns(numbers, first);
}

/// For boxes [..., 4], their scores [..., 1], or `otherwise` where a side is under the least size times its `scale`.
TensorRef unless_small(Lowering& lowering, const TensorRef& boxes, const TensorRef& scores, const TensorRef& scale,
                       const ProposalLimits& limits, double otherwise) {
    Calculation of(lowering);
    const auto is_large = [&](std::int64_t axis) {
        return of(columns(boxes, axis + 2)) - of(columns(boxes, axis)) + limits.margin >=
               of(columns(scale, std::min(axis, scale.view.inner_size() - 1))) * limits.least_size;
    };
    return of.result(where(is_large(0) & is_large(1), of(scores), otherwise));
}

/// Boxes [B, ..., 4] and scores [B, ..., 1] as one list for each image.
Survivors as_lists(Lowering& lowering, const TensorRef& boxes, const TensorRef& scores) {
    const Shape& shape = scores.view.sizes;
    const std::int64_t length = element_count(sizes_between(shape, 1, shape.size()));
    return {lowering.reshape(boxes, {shape[0], length, 4}), lowering.reshape(scores, {shape[0], length})};
}

/// The proposals come first in each list.
Survivors proposed(Lowering& lowering, const Survivors& all, const ProposalLimits& limits, float margin) {
    const std::int64_t count = std::min(all.scores.view.inner_size(), limits.candidates);
    const Survivors kept = suppress_best(lowering, all.boxes, all.scores, count,
                                         {.most_kept = limits.proposals,
                                          .threshold = limits.overlap_threshold,
                                          .margin = margin,
                                          .needs_contact = true});
    const TensorRef order = present_first(lowering, kept.scores, std::min(count, limits.proposals));
    return {pick(lowering, kept.boxes, order), pick(lowering, kept.scores, order)};
}

/// A list [1, K] or [1, K, 4], with zeros for what is absent.
TensorRef zero_filled(Lowering& lowering, const TensorRef& list, const TensorRef& scores, std::int64_t length) {
    Calculation of(lowering);
    const Quantity score = of(list.view.rank() > scores.view.rank() ? as_column(scores) : scores);
    return padded(lowering, of.result(where(equals(score, score), of(list), 0)), 1, length, 0);
}

/// `size` is that of each image, as x and y.
TensorRef refined(Lowering& lowering, const TensorRef& anchors, const TensorRef& deltas, const TensorRef& size,
                  double margin) {
    Calculation of(lowering);
    Corners box = regressed({of(low_corner(anchors)), of(high_corner(anchors))}, of(low_corner(deltas)),
                            smaller(of(high_corner(deltas)), most_growth), margin);
    box = Corners{box.low, box.high - margin}.within(of(size) - margin);
    return of.side_by_side({box.low, box.high});
}

void require_scales(const Shape& facts) {
    if (facts.back() != any && facts.back() != 3 && facts.back() != 4)
        refuse("it needs 3 or 4 numbers that describe an image, and has {}", facts.back());
}

class GridProposals : public BoxOperation {
public:
    explicit GridProposals(GridProposalAttributes attributes) : attributes_(std::move(attributes)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::int64_t anchors = std::ssize(attributes_.ratios) * std::ssize(attributes_.scales);
        const Shape& scores = require_shape(inputs[0], "scores", {any, 2 * anchors, any, any});
        require_shape(inputs[1], "regressions", {scores[0], 4 * anchors, scores[2], scores[3]});
        require_scales(require_shape(inputs[2], "image's size", {any}));
        const std::int64_t rows = product_of({scores[0], attributes_.limits.proposals});
        return attributes_.gives_scores ? std::vector<Shape>{{rows, 5}, {rows}} : std::vector<Shape>{{rows, 5}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const ProposalLimits& limits = attributes_.limits;
        const TensorRef& facts = inputs[2].tensor;
        const TensorRef size = attributes_.is_continuous ? low_corner(facts) : x_and_y(facts, 0);
        const TensorRef boxes = moved_anchors(lowering, by_anchor(lowering, inputs[1].tensor, 4), size);
        const TensorView& both = inputs[0].tensor.view;
        const TensorRef scores =
            by_anchor(lowering, inputs[0].tensor.viewed(both.sliced(1, both.sizes[1] / 2, both.sizes[1] / 2)), 1);
        const TensorRef large =
            unless_small(lowering, boxes, scores, x_and_y(facts, 2, facts.view.count() - 2), limits, 0);
        const Survivors kept = proposed(lowering, as_lists(lowering, boxes, large), limits, limits.margin);

        Calculation of(lowering);
        const std::array sides = {of(columns(size, 0)), of(columns(size, 1))};
        std::vector<Quantity> fields = {of(along_axis(float_counting(both.sizes[0]), 0, 3))};
        for (std::int64_t i = 0; i < 4; ++i) {
            Quantity number = of(columns(kept.boxes, i));
            if (attributes_.clips_after) number = clamped(number, 0, sides[i % 2]);
            fields.push_back(attributes_.normalises ? number / sides[i % 2] : number);
        }
        outputs[0].tensor = terminated(lowering, of.side_by_side(fields), kept.scores, limits.proposals);
        if (attributes_.gives_scores)
            outputs[1].tensor = zero_filled(lowering, kept.scores, kept.scores, limits.proposals);
        for (Value& output : outputs) output.tensor = lowering.reshape(output.tensor, output.shape());
    }

private:
    /// Those of the first cell, as [A, 4].
    TensorRef anchors() const {
        const float base = attributes_.base_size;
        const float margin = attributes_.limits.margin;
        const float centre = attributes_.is_continuous ? 0 : (base - margin) / 2;
        const auto rounded = [&](float size) { return attributes_.is_continuous ? size : std::round(size); };
        std::vector<float> corners;
        for (const float ratio : attributes_.ratios) {
            const float width = rounded(std::sqrt(base * base / ratio));
            const float height = rounded(width * ratio);
            for (const float scale : attributes_.scales) {
                const float x = (width * scale - margin) / 2;
                const float y = (height * scale - margin) / 2;
                corners.insert(corners.end(), {centre - x, centre - y, centre + x, centre + y});
            }
        }
        return float_list(corners).viewed(TensorView::dense(ElementType::f32, {std::ssize(corners) / 4, 4}));
    }

    TensorRef moved_anchors(Lowering& lowering, const TensorRef& deltas, const TensorRef& image_size) const {
        const TensorRef cells = with_axis(grid_of(deltas.view.sizes[1], deltas.view.sizes[2]), 2);
        const TensorRef first = anchors();
        Calculation of(lowering);
        const Quantity origin = of(attributes_.is_continuous ? x_and_y(cells, 0) : cells) * attributes_.stride;
        const Quantity size = of(image_size);
        Corners box = {origin + of(low_corner(first)), origin + of(high_corner(first))};
        if (attributes_.is_continuous) box = box.within(size);
        box = regressed(box, of(low_corner(deltas)) / attributes_.shift_divisor,
                        of(high_corner(deltas)) / attributes_.growth_divisor, attributes_.limits.margin);
        if (attributes_.clips_before) box = box.within(size - attributes_.limits.margin);
        return of.side_by_side({box.low, box.high});
    }

    GridProposalAttributes attributes_;
};

class BatchProposals : public BoxOperation {
public:
    BatchProposals(const ProposalLimits& limits, ElementType count_type) : limits_(limits), count_type_(count_type) {}

    bool finds_own_shapes() const override { return true; }
    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 2 ? count_type_ : inputs[0].type;
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& scores = require_shape(inputs[3], "scores", {any, any, any, any});
        require_scales(require_shape(inputs[0], "images' sizes", {scores[0], any}));
        require_shape(inputs[1], "anchors", {scores[2], scores[3], scores[1], 4});
        require_shape(inputs[2], "regressions", {scores[0], product_of({scores[1], 4}), scores[2], scores[3]});
        return {{any, 4}, {any}, {scores[0]}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef facts = with_axis(inputs[0].tensor, 1);
        const TensorRef boxes = refined(lowering, inputs[1].tensor, by_anchor(lowering, inputs[2].tensor, 4),
                                        with_axis(with_axis(x_and_y(facts, 0), 1), 1), limits_.margin);
        // A box that is too small still takes one of the candidates' places.
        const Survivors all = as_lists(lowering, boxes, by_anchor(lowering, inputs[3].tensor, 1));
        const TensorRef best =
            best_first(lowering, all.scores, std::min(all.scores.view.inner_size(), limits_.candidates));
        const TensorRef best_boxes = pick(lowering, all.boxes, best);
        const TensorRef large = unless_small(lowering, best_boxes, as_column(pick(lowering, all.scores, best)),
                                             x_and_y(facts, 2, facts.view.inner_size() - 2), limits_, absent);
        const Survivors kept = proposed(lowering, as_lists(lowering, best_boxes, large), limits_, limits_.margin);

        const Shape counts = lowering.to_host(count_present(lowering, kept.scores)).integers();
        const TensorRef scores = lowering.reshape(kept.scores, {kept.scores.view.count()});
        const TensorRef order = present_first(lowering, scores, std::reduce(counts.begin(), counts.end()));
        outputs[0].tensor = pick(lowering, lowering.reshape(kept.boxes, {scores.view.count(), 4}), order);
        outputs[1].tensor = pick(lowering, scores, order);
        outputs[2].tensor = TensorRef::from_integers(count_type_, {std::ssize(counts)}, counts);
        for (Value& output : outputs) output.known_shape = output.tensor.view.sizes;
    }

private:
    ProposalLimits limits_;
    ElementType count_type_;
};

class ImageProposals : public BoxOperation {
public:
    explicit ImageProposals(const ProposalLimits& limits) : limits_(limits) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& scores = require_shape(inputs[3], "scores", {any, any, any});
        require_shape(inputs[0], "image's size", {3});
        require_shape(inputs[1], "anchors", {product_of(scores), 4});
        require_shape(inputs[2], "regressions", {product_of({scores[0], 4}), scores[1], scores[2]});
        return {{limits_.proposals, 4}, {limits_.proposals}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef deltas = by_anchor(lowering, with_axis(inputs[2].tensor, 0), 4);
        const TensorRef boxes = refined(lowering, lowering.reshape(inputs[1].tensor, deltas.view.sizes), deltas,
                                        x_and_y(inputs[0].tensor, 0), limits_.margin);
        const TensorRef scores = unless_small(lowering, boxes, by_anchor(lowering, with_axis(inputs[3].tensor, 0), 1),
                                              float_list({1}), limits_, 0);
        const Survivors kept = proposed(lowering, as_lists(lowering, boxes, scores), limits_, 0);
        outputs[0].tensor = zero_filled(lowering, kept.boxes, kept.scores, limits_.proposals);
        outputs[1].tensor = zero_filled(lowering, kept.scores, kept.scores, limits_.proposals);
        for (Value& output : outputs) output.tensor = lowering.reshape(output.tensor, output.shape());
    }

private:
    ProposalLimits limits_;
};

class BestRegions : public BoxOperation {
public:
    explicit BestRegions(std::int64_t count) : count_(count) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        require_shape(inputs[1], "scores", {require_shape(inputs[0], "regions", {any, 4})[0]});
        return {{count_, 4}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef best = best_first(lowering, inputs[1].tensor, std::min(count_, inputs[1].shape()[0]));
        outputs[0].tensor = padded(lowering, pick(lowering, inputs[0].tensor, best), 0, count_, 0);
    }

private:
    std::int64_t count_;
};

}  // namespace

OperationPtr make_grid_proposals(const GridProposalAttributes& attributes) {
    return std::make_shared<GridProposals>(attributes);
}

OperationPtr make_batch_proposals(const ProposalLimits& limits, ElementType count_type) {
    return std::make_shared<BatchProposals>(limits, count_type);
}

OperationPtr make_image_proposals(const ProposalLimits& limits) {
    return std::make_shared<ImageProposals>(limits);
}

OperationPtr make_best_regions(std::int64_t count) {
    return std::make_shared<BestRegions>(count);
}

}  // namespace keel
