#pragma once

#include <algorithm>

#include "ops/detection/boxes.hpp"

namespace keel {

/// Of scores [N, C], for each of some columns in turn, the best that exceed a threshold, best first.
/// The outputs are lists: the scores, the row of each, and the place of its column in `classes`.
class BestOfClasses : public BoxOperation {
public:
    BestOfClasses(Shape classes, float threshold, std::int64_t most)
        : classes_(std::move(classes)), threshold_(threshold), most_(most) {}

    bool finds_own_shapes() const override { return true; }
    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : ElementType::i32;
    }
    std::vector<Shape> output_shapes(const Values& /*inputs*/) const override { return {3, Shape{dynamic_dim}}; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef scores = take(lowering, permuted(inputs[0].tensor, {1, 0}), 0, classes_);
        Calculation of(lowering);
        const Quantity score = of(scores);
        const TensorRef keys = of.result(where(score > threshold_, apply(ScalarOp::negate, {score}), absent));
        const Shape counts = lowering.to_host(count_present(lowering, keys)).integers();
        const std::int64_t width = std::min(std::ranges::max(counts), most_);
        Shape places;
        Shape owners;
        for (std::int64_t owner = 0; owner < std::ssize(counts); ++owner) {
            for (std::int64_t rank = 0; rank < std::min(counts[owner], width); ++rank)
                places.push_back(owner * width + rank);
            owners.resize(places.size(), owner);
        }
        const TensorRef rows = least_first(lowering, keys, width);
        const auto listed = [&](const TensorRef& table) {
            return take(lowering, lowering.reshape(table, {table.view.count()}), 0, places);
        };
        outputs[0].tensor = listed(pick(lowering, scores, rows));
        outputs[1].tensor = listed(rows);
        outputs[2].tensor = TensorRef::from_integers(ElementType::i32, {std::ssize(owners)}, owners);
        for (Value& output : outputs) output.known_shape = output.tensor.view.sizes;
    }

private:
    Shape classes_;
    float threshold_;
    std::int64_t most_;
};

}  // namespace keel
