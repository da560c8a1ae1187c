#include "ops/colour/colour.hpp"

#include "base/elements.hpp"
#include "ops/detection/boxes.hpp"

namespace keel {
namespace {

Quantity as_level(Quantity level, ElementType type) {
    return clamped(is_integer(type) ? apply(ScalarOp::round_away, {level}) : level, 0, 255);
}

TensorRef part_of(const TensorRef& tensor, std::size_t axis, std::int64_t first, std::int64_t count,
                  std::int64_t step = 1) {
    return tensor.viewed(tensor.view.sliced(axis, first, count, step));
}

class YuvToRgb : public BoxOperation {
public:
    YuvToRgb(Chroma chroma, bool is_bgr) : is_paired_(chroma == Chroma::paired), is_bgr_(is_bgr) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::size_t planes = is_paired_ ? 2 : 3;
        if (inputs.size() != 1 && inputs.size() != planes)
            refuse("it has {} inputs, and takes 1 or {}", inputs.size(), planes);
        const Shape& first = require_shape(inputs[0], "first plane", {any, any, any, 1});
        const std::int64_t rows = quotient_of(first[1], inputs.size() == 1 ? 3 : 2, "the height");
        const std::int64_t pairs = quotient_of(first[2], 2, "the width");
        for (std::size_t i = 1; i < inputs.size(); ++i)
            require_shape(inputs[i], "chroma", {first[0], rows, pairs, is_paired_ ? 2 : 1});
        return {{first[0], product_of({rows, 2}), first[2], 3}};
    }

    /// The work has the axes [N, H / 2, 2, 2, 3, W / 2], so that the long one is innermost.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        const std::int64_t rows = shape[1] / 2;
        const std::int64_t pairs = shape[2] / 2;
        const auto by_block = [&](const TensorRef& plane, std::int64_t side, std::int64_t channels) {
            return permuted(lowering.reshape(plane, {shape[0], rows, side, pairs, side, channels}), {0, 1, 2, 4, 5, 3});
        };
        const auto chroma = [&](std::int64_t which) {
            TensorRef plane = inputs.size() == 1 ? part_of(inputs[0].tensor, 1, shape[1], rows)
                                                 : inputs[is_paired_ ? 1 : 1 + which].tensor;
            if (is_paired_) return part_of(by_block(plane, 1, 2), 4, which, 1);
            if (inputs.size() == 1) plane = part_of(lowering.reshape(plane, {shape[0], 2, rows * pairs}), 1, which, 1);
            return by_block(plane, 1, 1);
        };
        Calculation of(lowering);
        const auto weights = [&](float red, float green, float blue) {
            return of(as_column(is_bgr_ ? float_list({blue, green, red}) : float_list({red, green, blue})));
        };
        const Quantity level = (of(by_block(part_of(inputs[0].tensor, 1, 0, shape[1]), 2, 1)) - 16) * 1.164 +
                               (of(chroma(0)) - 128) * weights(0, -0.391F, 2.018F) +
                               (of(chroma(1)) - 128) * weights(1.596F, -0.813F, 0);
        outputs[0].tensor = lowering.allocate_for(outputs[0]);
        of.write(as_level(level, outputs[0].type), by_block(outputs[0].tensor, 2, 3));
    }

private:
    bool is_paired_;
    bool is_bgr_;
};

class RgbToYuv : public BoxOperation {
public:
    RgbToYuv(bool is_bgr, bool is_one_tensor) : is_bgr_(is_bgr), is_one_tensor_(is_one_tensor) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& image = require_shape(inputs[0], "image", {any, any, any, 3});
        const std::int64_t rows = quotient_of(image[1], 2, "the height");
        const std::int64_t pairs = quotient_of(image[2], 2, "the width");
        if (is_one_tensor_) return {{image[0], product_of({rows, 3}), image[2], 1}};
        return {{image[0], image[1], image[2], 1}, {image[0], rows, pairs, 2}};
    }

    /// The work has the axes [N, rows, channels, columns].
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const ElementType type = inputs[0].type;
        const Shape by_row = {0, 1, 3, 2};
        const TensorRef image = permuted(inputs[0].tensor, by_row);
        const auto mixed = [&](Calculation& of, Quantity red, Quantity green, Quantity blue, double zero) {
            const auto colour = [&](std::int64_t i) { return of(part_of(image, 2, is_bgr_ ? 2 - i : i, 1)); };
            return as_level(colour(0) * red + colour(1) * green + colour(2) * blue + zero, type);
        };
        for (Value& output : outputs) output.tensor = lowering.allocate_for(output);
        Calculation luma(lowering);
        luma.write(mixed(luma, 0.257, 0.504, 0.098, 16), permuted(part_of(outputs[0].tensor, 1, 0, shape[1]), by_row));

        Calculation each(lowering);
        const auto weights = [&](double u, double v) { return each(as_column(point(u, v))); };
        const TensorRef fine =
            each.result(mixed(each, weights(-0.148, 0.439), weights(-0.291, -0.368), weights(0.439, -0.071), 128));
        Calculation of(lowering);
        const auto corner = [&](std::int64_t y, std::int64_t x) {
            return of(columns(part_of(fine, 1, y, shape[1] / 2, 2), x, shape[2] / 2, 2));
        };
        const TensorRef chroma =
            is_one_tensor_ ? part_of(outputs[0].tensor, 1, shape[1], shape[1] / 2) : outputs[1].tensor;
        of.write(as_level((corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1)) * 0.25, type),
                 permuted(lowering.reshape(chroma, {shape[0], shape[1] / 2, shape[2] / 2, 2}), by_row));
    }

private:
    bool is_bgr_;
    bool is_one_tensor_;
};

}  // namespace

OperationPtr make_yuv_to_rgb(Chroma chroma, bool is_bgr) {
    return std::make_shared<YuvToRgb>(chroma, is_bgr);
}

OperationPtr make_rgb_to_yuv(bool is_bgr, bool is_one_tensor) {
    return std::make_shared<RgbToYuv>(is_bgr, is_one_tensor);
}

}  // namespace keel
