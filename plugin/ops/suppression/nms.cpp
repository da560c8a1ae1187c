#include "ops/suppression/nms.hpp"

#include <algorithm>
#include <numeric>

#include "ops/detection/boxes.hpp"

namespace keel {
namespace {

// Sorting this many scores takes longer than a wait for the device.
constexpr std::int64_t many_scores = std::int64_t{1} << 15;

/// How many of each row are worth ranking. Most of a detector's scores are under its threshold.
std::int64_t candidates_in(Lowering& lowering, const TensorRef& scores, std::int64_t most) {
    if (most * scores.view.block_count(1) < many_scores) return most;
    return std::min(most, std::ranges::max(lowering.to_host(count_present(lowering, scores)).integers()));
}

TensorRef flattened(Lowering& lowering, const TensorRef& tensor) {
    return lowering.reshape(tensor, {tensor.view.count()});
}

void give(Value& output, const TensorRef& tensor) {
    output.known_shape = tensor.view.sizes;
    output.tensor = tensor;
}

class Nms : public BoxOperation {
public:
    explicit Nms(const NmsAttributes& attributes) : attributes_(attributes) {}

    bool finds_own_shapes() const override { return true; }
    bool reads_on_host(std::size_t input) const override { return input >= most_input; }
    ElementType output_type(std::size_t output, const Values& /*inputs*/) const override {
        return output == 1 ? ElementType::f32 : attributes_.index_type;
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& boxes = require_shape(inputs[0], "boxes", {any, any, is_rotated() ? 5 : 4});
        require_shape(inputs[1], "scores", {boxes[0], any, boxes[1]});
        for (std::size_t i = most_input; i < inputs.size(); ++i) {
            if (inputs[i].known_shape && !common_size(product_of(inputs[i].shape()), 1))
                refuse("input {} must be one number, and has shape {}", i, shape_text(inputs[i].shape()));
        }
        std::vector<Shape> shapes = {{any, 3}, {any, 3}, {1}};
        shapes.resize(attributes_.outputs);
        return shapes;
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Survivors kept = suppress(lowering, inputs);
        const TensorRef scores = flattened(lowering, kept.scores);
        const std::int64_t count = lowering.to_host(count_present(lowering, scores)).integers()[0];
        const TensorRef order = (attributes_.sorts_by_score ? best_first : present_first)(lowering, scores, count);
        const auto rows_of = [&](const TensorRef& last_column, ElementType type) {
            Calculation of(lowering);
            const auto read = [&](const TensorRef& tensor) {
                return type == ElementType::f32 ? of(tensor) : of.exact(tensor);
            };
            const TensorRef rows =
                of.side_by_side({read(along_axis(counting(inputs[1].shape()[0]), 0, 4)),
                                 read(along_axis(counting(inputs[1].shape()[1]), 1, 4)), read(as_column(last_column))},
                                type);
            return pick(lowering, lowering.reshape(rows, {scores.view.count(), 3}), order);
        };
        give(outputs[0], rows_of(kept.places, attributes_.index_type));
        if (outputs.size() > 1) give(outputs[1], rows_of(kept.scores, ElementType::f32));
        if (outputs.size() > 2) give(outputs[2], TensorRef::from_integers(attributes_.index_type, {1}, {count}));
    }

private:
    enum : std::size_t { most_input = 2, overlap_input, score_input, sigma_input };

    bool is_rotated() const { return attributes_.form >= BoxForm::clockwise; }

    TensorRef plain_boxes(Lowering& lowering, const TensorRef& boxes) const {
        Calculation of(lowering);
        if (is_rotated()) {
            const float sign = attributes_.form == BoxForm::clockwise ? 1 : -1;
            return of.result(of(boxes) * of(float_list({1, 1, 1, 1, sign})));
        }
        const Quantity first = of(low_corner(boxes));
        const Quantity second = of(high_corner(boxes));
        if (attributes_.form == BoxForm::corners)
            return of.side_by_side({smaller(first, second), larger(first, second)});
        return of.side_by_side({first - second * 0.5, first + second * 0.5});
    }

    Survivors suppress(Lowering& lowering, const Values& inputs) const {
        const auto setting = [&](std::size_t input) {
            return input < inputs.size() ? inputs[input].tensor.floats()[0] : 0;
        };
        const std::int64_t length = inputs[0].shape()[1];
        SuppressionParams params{.most_kept = inputs.size() > most_input
                                                  ? std::clamp<std::int64_t>(inputs[most_input].integer(), 0, length)
                                                  : 0,
                                 .threshold = setting(overlap_input),
                                 .is_inclusive = attributes_.is_inclusive};
        const TensorRef boxes = with_axis(plain_boxes(lowering, inputs[0].tensor), 1);
        TensorRef scores = inputs[1].tensor;
        const bool has_threshold = attributes_.has_default_threshold || inputs.size() > score_input;
        if (has_threshold) {
            Calculation of(lowering);
            const Quantity score = of(scores);
            scores = of.result(where(score > of(float_list({setting(score_input)})), score, absent));
        }
        const std::int64_t count = params.most_kept == 0 ? 0
                                   : has_threshold       ? candidates_in(lowering, scores, length)
                                                         : length;
        if (!(setting(sigma_input) > 0)) return suppress_best(lowering, boxes, scores, count, params);

        params.method = SuppressionMethod::soft;
        params.spread = 0.5F / setting(sigma_input);
        params.least_score = setting(score_input);
        const Survivors lowered = suppress_best(lowering, boxes, scores, count, params);
        const TensorRef order = best_first(lowering, lowered.scores, std::min(count, params.most_kept));
        return {.scores = pick(lowering, lowered.scores, order), .places = pick(lowering, lowered.places, order)};
    }

    NmsAttributes attributes_;
};

class MulticlassNms : public BoxOperation {
public:
    explicit MulticlassNms(const MulticlassNmsAttributes& attributes) : attributes_(attributes) {}

    bool finds_own_shapes() const override { return true; }
    bool reads_on_host(std::size_t input) const override { return input == 2; }
    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : attributes_.index_type;
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& boxes = require_shape(inputs[0], "boxes", {any, any, 4});
        const bool is_split = inputs.size() > 2;
        require_shape(inputs[1], "scores", is_split ? Shape{boxes[0], boxes[1]} : Shape{boxes[0], any, boxes[1]});
        return {{any, 6}, {any, 1}, {is_split ? require_shape(inputs[2], "counts of boxes", {any})[0] : boxes[0]}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const bool is_split = inputs.size() > 2;
        const TensorRef given = candidates(lowering, inputs);
        const std::int64_t images = given.view.sizes[0];
        const std::int64_t classes = given.view.sizes[1];
        const std::int64_t length = given.view.sizes[2];
        Survivors kept = suppress_best(lowering, with_axis(inputs[0].tensor, is_split ? 0 : 1), given,
                                       candidates_in(lowering, given, at_most(length, attributes_.candidates)),
                                       attributes_.suppression);
        if (!is_greedy()) {
            Calculation of(lowering);
            const Quantity score = of(kept.scores);
            kept.scores = of.result(where(score > attributes_.decayed_threshold, score, absent));
        }
        Calculation number(lowering);
        const Quantity place = number.exact(kept.places);
        const TensorRef indices =
            number.result(is_split ? place * number.exact(TensorRef::from_integers(ElementType::i64, {}, {classes})) +
                                         number.exact(along_axis(counting(classes), 1, 3))
                                   : place + number.exact(along_axis(counting(images, length), 0, 3)),
                          attributes_.index_type);
        Calculation of(lowering);
        std::vector<Quantity> fields = {of(along_axis(float_counting(classes), 1, 4)), of(as_column(kept.scores))};
        for (std::int64_t i = 0; i < 4; ++i) fields.push_back(of(columns(kept.boxes, i)));
        const std::int64_t entries = classes * kept.scores.view.inner_size();
        TensorRef rows = lowering.reshape(of.side_by_side(fields), {images, entries, 6});

        const TensorRef best = best_first(lowering, lowering.reshape(kept.scores, {images, entries}),
                                          at_most(entries, attributes_.detections));
        rows = pick(lowering, rows, best);
        const Shape counts =
            lowering.to_host(count_present(lowering, lowering.reshape(columns(rows, 1), best.view.sizes))).integers();
        const TensorRef order = least_first(lowering, flattened(lowering, keys_of(lowering, rows, classes)),
                                            std::reduce(counts.begin(), counts.end()));
        give(outputs[0], pick(lowering, lowering.reshape(rows, {best.view.count(), 6}), order));
        const TensorRef best_indices = pick(lowering, lowering.reshape(indices, {images, entries}), best);
        give(outputs[1], as_column(pick(lowering, flattened(lowering, best_indices), order)));
        give(outputs[2], TensorRef::from_integers(attributes_.index_type, {images}, counts));
    }

private:
    bool is_greedy() const { return attributes_.suppression.method == SuppressionMethod::greedy; }

    /// The scores [B, C, N] that take part.
    TensorRef candidates(Lowering& lowering, const Values& inputs) const {
        const TensorView& view = inputs[1].tensor.view;
        Calculation of(lowering);
        const Quantity score = of(inputs[1].tensor);
        Quantity counts =
            (is_greedy() ? score >= attributes_.score_threshold : score > attributes_.score_threshold) &
            differs(of(as_column(float_counting(view.inner_size(1)))), static_cast<double>(attributes_.background));
        if (inputs.size() > 2) {
            Shape bounds = {0};
            for (const std::int64_t count : inputs[2].integers()) {
                if (count < 0 || count > view.inner_size() - bounds.back())
                    refuse("the images' counts of boxes are negative, or add up to more than the {} boxes",
                           view.inner_size());
                bounds.push_back(bounds.back() + count);
            }
            const TensorRef list = TensorRef::from_integers(ElementType::i64, {std::ssize(bounds)}, bounds);
            const auto bound = [&](std::int64_t first) {
                return of.exact(along_axis(columns(list, first, std::ssize(bounds) - 1), 0, 3));
            };
            const Quantity place = of.exact(counting(view.inner_size()));
            counts = counts & (place >= bound(0)) & (place < bound(1));
        }
        return of.result(where(counts, score, absent));
    }

    /// Each image's rows are in the order of their scores, which a stable sort by these keys keeps among equals.
    TensorRef keys_of(Lowering& lowering, const TensorRef& rows, std::int64_t classes) const {
        Calculation of(lowering);
        const Quantity score = of(columns(rows, 1));
        Quantity key = 0;
        if (attributes_.order == DetectionOrder::by_class) {
            key = of(columns(rows, 0));
            if (!attributes_.sorts_across_images)
                key = key + of(along_axis(counting(rows.view.sizes[0], classes), 0, 3));
        } else if (attributes_.order == DetectionOrder::by_score && attributes_.sorts_across_images) {
            key = apply(ScalarOp::negate, {score});
        }
        return of.result(where(equals(score, score), key, absent));
    }

    MulticlassNmsAttributes attributes_;
};

}  // namespace

OperationPtr make_nms(const NmsAttributes& attributes) {
    return std::make_shared<Nms>(attributes);
}

OperationPtr make_multiclass_nms(const MulticlassNmsAttributes& attributes) {
    return std::make_shared<MulticlassNms>(attributes);
}

}  // namespace keel
