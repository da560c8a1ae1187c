#include "ops/detection/heads.hpp"

#include "ops/detection/boxes.hpp"

namespace keel {
namespace {

/// Of boxes [B, C, K], rows [B, limit, 7] of (image, class, score, box), best first.
TensorRef best_rows(Lowering& lowering, const Survivors& kept, std::int64_t first_class, std::int64_t limit,
                    bool clips) {
    const Shape& shape = kept.scores.view.sizes;
    Calculation of(lowering);
    std::vector<Quantity> fields = {of(along_axis(float_counting(shape[0]), 0, 4)),
                                    of(along_axis(float_counting(shape[1]), 1, 4)) + static_cast<double>(first_class),
                                    of(as_column(kept.scores))};
    for (std::int64_t i = 0; i < 4; ++i) {
        const Quantity number = of(columns(kept.boxes, i));
        fields.push_back(clips ? clamped(number, 0, 1) : number);
    }
    const std::int64_t entries = shape[1] * shape[2];
    const TensorRef rows = lowering.reshape(of.side_by_side(fields), {shape[0], entries, 7});
    return pick(lowering, rows,
                best_first(lowering, lowering.reshape(kept.scores, {shape[0], entries}), at_most(entries, limit)));
}

TensorRef scores_of(const TensorRef& rows) {
    const TensorRef scores = columns(rows, 2);
    return scores.viewed(scores.view.without_axis(scores.view.rank() - 1));
}

class SsdHead : public BoxOperation {
public:
    explicit SsdHead(const SsdHeadAttributes& attributes) : attributes_(attributes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs.size() == 4) refuse("it has 4 inputs, and takes 3 or 5");
        const auto [images, classes, priors] = sizes_of(inputs);
        require_shape(inputs[0], "regressions",
                      {images, product_of({priors, attributes_.shares_boxes ? 1 : classes, 4})});
        require_shape(inputs[1], "scores", {images, product_of({priors, classes})});
        if (const std::int64_t sets = inputs[2].shape()[0]; sets != 1 && !common_size(sets, images))
            refuse("it has priors for {} images, and scores for {}", sets, images);
        if (inputs.size() > 3) {
            require_shape(inputs[3], "objectness", {images, product_of({priors, 2})});
            require_shape(inputs[4], "first regressions", inputs[0].shape());
        }
        const std::int64_t rows =
            attributes_.detections > 0
                ? attributes_.detections
                : product_of({classes, attributes_.candidates > 0 && attributes_.detections < 0 ? attributes_.candidates
                                                                                                : priors});
        return {{1, 1, product_of({images, rows}), 7}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const auto [images, classes, priors] = sizes_of(inputs);
        const std::int64_t sets = inputs[2].shape()[0];
        const auto part_of_priors = [&, priors = priors](std::int64_t part, std::int64_t numbers) {
            const TensorRef all = inputs[2].tensor.viewed(inputs[2].tensor.view.sliced(1, part, 1));
            return columns(lowering.reshape(columns(all, 0, priors * numbers), {sets, 1, priors, numbers}), numbers - 4,
                           4);
        };
        TensorRef boxes = part_of_priors(0, prior_numbers());
        const TensorRef variances = attributes_.has_variances ? part_of_priors(1, 4) : filled(ElementType::f32, {4}, 1);
        const Shape by_prior = {images, priors, attributes_.shares_boxes ? 1 : classes, 4};
        auto image_size = attributes_.image_size;
        for (const std::size_t stage : {std::size_t{4}, std::size_t{0}}) {
            if (stage >= inputs.size()) continue;
            const TensorRef deltas = permuted(lowering.reshape(inputs[stage].tensor, by_prior), {0, 2, 1, 3});
            boxes = decoded(lowering, boxes, variances, deltas, std::exchange(image_size, std::nullopt));
        }

        const TensorRef scores = candidates(lowering, inputs, {images, priors, classes});
        const Survivors kept = suppress_best(lowering, boxes, scores, at_most(priors, attributes_.candidates),
                                             {.threshold = attributes_.overlap_threshold});
        TensorRef rows = best_rows(lowering, kept, attributes_.takes_best_class ? -1 : 0, attributes_.detections,
                                   attributes_.clips_after);
        rows = lowering.reshape(rows, {rows.view.block_count(1), 7});
        Calculation of(lowering);
        const Quantity score = of(columns(rows, 2));
        const Quantity key =
            of(columns(rows, 0)) * of(float_list({static_cast<float>(classes)})) + of(columns(rows, 1));
        const TensorRef keys =
            lowering.reshape(of.result(where(equals(score, score), key, absent)), {rows.view.sizes[0]});
        rows = pick(lowering, rows, least_first(lowering, keys, keys.view.count()));
        outputs[0].tensor =
            lowering.reshape(terminated(lowering, rows, keys, outputs[0].shape()[2]), outputs[0].shape());
    }

private:
    std::int64_t prior_numbers() const { return attributes_.image_size ? 5 : 4; }

    /// The images, the classes and the priors.
    std::array<std::int64_t, 3> sizes_of(const Values& inputs) const {
        const Shape& scores = require_shape(inputs[1], "scores", {any, any});
        const Shape& given = require_shape(inputs[2], "priors", {any, attributes_.has_variances ? 2 : 1, any});
        const std::int64_t priors = quotient_of(given[2], prior_numbers(), "the length of its priors");
        return {scores[0],
                attributes_.classes != any ? attributes_.classes
                                           : quotient_of(scores[1], priors, "the length of its scores"),
                priors};
    }

    TensorRef decoded(Lowering& lowering, const TensorRef& priors, const TensorRef& variances, const TensorRef& deltas,
                      std::optional<std::array<float, 2>> image_size) const {
        Calculation of(lowering);
        Corners box = {of(low_corner(priors)), of(high_corner(priors))};
        if (image_size) {
            const Quantity size = of(point((*image_size)[0], (*image_size)[1]));
            box = {box.low / size, box.high / size};
        }
        const Quantity first = of(low_corner(variances)) * of(low_corner(deltas));
        const Quantity second = of(high_corner(variances)) * of(high_corner(deltas));
        box = attributes_.moves_corners ? Corners{box.low + first, box.high + second} : regressed(box, first, second);
        if (attributes_.clips_before) box = box.within(1);
        return of.side_by_side({box.low, box.high});
    }

    /// The scores [B, C, P] that take part.
    TensorRef candidates(Lowering& lowering, const Values& inputs, const Shape& shape) const {
        const TensorRef classes = as_column(float_counting(shape[2]));
        Calculation of(lowering);
        Quantity score = of(permuted(lowering.reshape(inputs[1].tensor, shape), {0, 2, 1}));
        if (inputs.size() > 3) {
            const Quantity objectness = of(with_axis(columns(inputs[3].tensor, 1, shape[1], 2), 1));
            score = where(objectness < attributes_.objectness_threshold, 0, score);
        }
        const Quantity label = of(classes);
        const Quantity passes = attributes_.takes_best_class ? (score >= attributes_.score_threshold) & (label > 0)
                                                             : score > attributes_.score_threshold;
        TensorRef scores =
            of.result(where(passes & differs(label, static_cast<double>(attributes_.background)), score, absent));
        if (!attributes_.takes_best_class || scores.view.count() == 0) return scores;

        // The limit on candidates is for all classes together, so each prior needs its rank.
        const TensorRef by_prior = permuted(scores, {0, 2, 1});
        const TensorRef labels = best_first(lowering, by_prior, 1);
        const TensorRef best = permuted(pick(lowering, by_prior, labels), {0, 2, 1});
        const TensorRef ranks = least_first(lowering, best_first(lowering, best, shape[1]), shape[1]);
        Calculation chosen(lowering);
        const Quantity counts = equals(chosen(permuted(labels, {0, 2, 1})), chosen(classes)) &
                                (chosen.exact(ranks) <
                                 chosen.exact(filled(ElementType::i64, {},
                                                     static_cast<double>(at_most(shape[1], attributes_.candidates)))));
        return chosen.result(where(counts, chosen(best), absent));
    }

    SsdHeadAttributes attributes_;
};

class RcnnHead : public BoxOperation {
public:
    explicit RcnnHead(RcnnHeadAttributes attributes) : attributes_(std::move(attributes)) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 1 ? ElementType::i32 : inputs[0].type;
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::int64_t regions = require_shape(inputs[0], "regions", {any, 4})[0];
        require_shape(inputs[1], "regressions", {regions, product_of({attributes_.classes, 4})});
        require_shape(inputs[2], "scores", {regions, attributes_.classes});
        return {{attributes_.detections, 4}, {attributes_.detections}, {attributes_.detections}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::int64_t regions = inputs[0].shape()[0];
        const TensorRef& given = inputs[0].tensor;
        const TensorRef deltas =
            permuted(lowering.reshape(inputs[1].tensor, {1, regions, attributes_.classes, 4}), {0, 2, 1, 3});
        const TensorRef weights = float_list(attributes_.weights);
        Calculation of(lowering);
        const Corners box =
            regressed({of(low_corner(given)), of(high_corner(given))}, of(low_corner(deltas)) / of(low_corner(weights)),
                      smaller(of(high_corner(deltas)) / of(high_corner(weights)), attributes_.most_growth), 1);
        const TensorRef boxes = of.side_by_side({larger(box.low, 0), larger(box.high - 1, 0)});

        Calculation valid(lowering);
        const auto side = [&](std::int64_t i) { return valid(permuted(columns(given, i), {1, 0})); };
        const Quantity score = valid(with_axis(permuted(inputs[2].tensor, {1, 0}), 0));
        const Quantity counts = (side(2) > side(0)) & (side(3) > side(1)) & (score > attributes_.score_threshold) &
                                (valid(as_column(float_counting(attributes_.classes))) > 0);
        const Survivors kept = suppress_best(lowering, boxes, valid.result(where(counts, score, absent)), regions,
                                             {.most_kept = attributes_.kept_in_class,
                                              .threshold = attributes_.overlap_threshold,
                                              .margin = 1,
                                              .needs_contact = true});

        // The rows are in the order of their scores only where some had to be left out.
        TensorRef rows = best_rows(lowering, kept, 0, attributes_.detections, false);
        const TensorRef found = count_present(lowering, lowering.reshape(kept.scores, {kept.scores.view.count()}));
        Calculation order(lowering);
        const Quantity best = order(scores_of(rows));
        const Quantity label = order(lowering.reshape(columns(rows, 1), {rows.view.sizes[1]}));
        const Quantity key = where(order.exact(found) > static_cast<double>(attributes_.detections), 0, label);
        const TensorRef keys = order.result(where(equals(best, best), key, absent));
        rows = pick(lowering, rows, least_first(lowering, keys, rows.view.sizes[1]));
        rows = lowering.reshape(padded(lowering, rows, 1, attributes_.detections, absent), {attributes_.detections, 7});
        for (const auto& [output, first, count] : {std::array{0, 3, 4}, {1, 1, 1}, {2, 2, 1}}) {
            Calculation part(lowering);
            const Quantity own = part(columns(rows, 2));
            const TensorRef result = part.result(where(equals(own, own), part(columns(rows, first, count)), 0),
                                                 storage_type(outputs[output].type));
            outputs[output].tensor = lowering.reshape(result, outputs[output].shape());
        }
    }

private:
    RcnnHeadAttributes attributes_;
};

class YoloHead : public BoxOperation {
public:
    explicit YoloHead(const YoloHeadAttributes& attributes) : attributes_(attributes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& shape =
            require_shape(inputs[0], "input", {any, product_of({attributes_.anchors, entries()}), any, any});
        if (!attributes_.joined_axes) return {shape};
        const std::size_t first = normalise_axis((*attributes_.joined_axes)[0], 4);
        const std::size_t end = normalise_axis((*attributes_.joined_axes)[1], 4) + 1;
        if (end <= first) refuse("it joins the axes from {} to {}, which are none", first, end - 1);
        return {joined({sizes_between(shape, 0, first),
                        {product_of(sizes_between(shape, first, end))},
                        sizes_between(shape, end, 4)})};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const TensorRef input =
            lowering.reshape(inputs[0].tensor, {shape[0], attributes_.anchors, entries(), shape[2] * shape[3]});
        const TensorRef output = lowering.allocate(ElementType::f32, input.view.sizes);
        const std::int64_t plain = attributes_.joined_axes ? attributes_.coordinates + 1 : entries();
        const auto part = [](const TensorRef& tensor, std::int64_t first, std::int64_t end) {
            return tensor.viewed(tensor.view.sliced(2, first, end - first));
        };
        Calculation of(lowering);
        const Quantity x = of(part(input, 0, plain));
        const Quantity entry = of(as_column(float_counting(plain)));
        of.write(where((entry < 2) | (entry >= static_cast<double>(attributes_.coordinates)),
                       apply(ScalarOp::sigmoid, {x}), x),
                 part(output, 0, plain));
        lowering.emit({.params = SoftmaxParams{}}, {permuted(part(input, plain, entries()), {0, 1, 3, 2})},
                      permuted(part(output, plain, entries()), {0, 1, 3, 2}));
        outputs[0].tensor = lowering.reshape(output, outputs[0].shape());
    }

private:
    std::int64_t entries() const { return attributes_.coordinates + 1 + attributes_.classes; }

    YoloHeadAttributes attributes_;
};

class YoloReordering : public Operation {
public:
    explicit YoloReordering(std::int64_t stride) : stride_(stride) {}

    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& shape = require_shape(inputs[0], "input", {any, any, any, any});
        quotient_of(shape[1], product_of({stride_, stride_}), "the number of channels");
        return {{shape[0], product_of({shape[1], stride_, stride_}), quotient_of(shape[2], stride_, "the height"),
                 quotient_of(shape[3], stride_, "the width")}};
    }

    /// Darknet reads the input as if it were the larger image, and writes the output in the input's shape.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const TensorRef cells = lowering.reshape(
            inputs[0].tensor, {shape[0], shape[1] / stride_ / stride_, shape[2], stride_, shape[3], stride_});
        outputs[0].tensor = lowering.reshape(permuted(cells, {0, 3, 5, 1, 2, 4}), outputs[0].shape());
    }

private:
    std::int64_t stride_;
};

}  // namespace

OperationPtr make_ssd_head(const SsdHeadAttributes& attributes) {
    return std::make_shared<SsdHead>(attributes);
}

OperationPtr make_rcnn_head(const RcnnHeadAttributes& attributes) {
    return std::make_shared<RcnnHead>(attributes);
}

OperationPtr make_yolo_head(const YoloHeadAttributes& attributes) {
    return std::make_shared<YoloHead>(attributes);
}

OperationPtr make_yolo_reordering(std::int64_t stride) {
    return std::make_shared<YoloReordering>(stride);
}

}  // namespace keel
