// The taps of each output pixel are sampled into a row, and the rows are multiplied by the filters.
#include "ops/regions/deformable_convolution.hpp"

#include <cmath>

#include "ops/regions/lattices.hpp"

namespace keel {
namespace {

class DeformableConvolution : public Operation {
public:
    DeformableConvolution(WindowAttributes window, const DeformableAttributes& attributes)
        : window_(std::move(window)), attributes_(attributes) {
        if (window_.rank() != 2) refuse("its window has {} axes, and Keel deforms only windows of 2", window_.rank());
    }

    bool sums_products() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& filters = require_shape(inputs[2], "filters", {any, any, any, any});
        const Shape& image =
            require_shape(inputs[0], "image", {any, product_of({filters[1], attributes_.groups}), any, any});
        window_.require_image(image);
        quotient_of(image[1], attributes_.offset_groups, "the number of channels");
        quotient_of(filters[0], attributes_.groups, "the number of filters");
        const std::int64_t height = window_.output_size(0, filters[2], image[2]);
        const std::int64_t width = window_.output_size(1, filters[3], image[3]);
        const std::int64_t taps = product_of({attributes_.offset_groups, filters[2], filters[3]});
        require_shape(inputs[1], "offsets", {image[0], product_of({taps, 2}), height, width});
        if (inputs.size() > 3) require_shape(inputs[3], "mask", {image[0], taps, height, width});
        return {{image[0], filters[0], height, width}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        const Shape& given = inputs[2].shape();
        const std::int64_t groups = attributes_.groups;
        const std::int64_t pixels = shape[0] * shape[2] * shape[3];
        const std::int64_t taps = given[2] * given[3];
        const std::int64_t depth = taps * given[1];
        const TensorRef samples = lowering.reshape(sampled(lowering, inputs, shape), {pixels, taps, groups, given[1]});
        const TensorRef rows = lowering.reshape(permuted(samples, {2, 0, 1, 3}), {groups, pixels, depth});
        const TensorRef split = lowering.reshape(inputs[2].tensor, {groups, shape[1] / groups, given[1], taps});
        const TensorRef filters = lowering.reshape(permuted(split, {0, 3, 2, 1}), {groups, depth, shape[1] / groups});
        const TensorRef product = lowering.allocate(ElementType::f32, {pixels, groups, shape[1] / groups});
        lowering.emit({.params = GemmParams{{.right_is_constant = inputs[2].tensor.is_constant()}}}, {rows, filters},
                      permuted(product, {1, 0, 2}));
        outputs[0].tensor = permuted(lowering.reshape(product, {shape[0], shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
    }

private:
    /// [N, Ho, Wo, taps, offset groups, channels of one]
    TensorRef sampled(Lowering& lowering, const Values& inputs, const Shape& shape) const {
        const TensorRef image = ready_to_sample(lowering, inputs[0].tensor, element_count(inputs[1].shape()) / 2);
        const Shape& filters = inputs[2].shape();
        const WindowAxis y = window_.over(0, filters[2], image.view.sizes[2]);
        const WindowAxis x = window_.over(1, filters[3], image.view.sizes[3]);
        const std::int64_t groups = attributes_.offset_groups;
        const std::int64_t taps = y.taps * x.taps;
        const auto by_tap = [&](const TensorRef& planes, std::int64_t numbers) {
            return permuted(lowering.reshape(planes, {shape[0], groups, taps, numbers, shape[2], shape[3]}),
                            {0, 1, 2, 4, 5, 3});
        };
        Calculation of(lowering);
        const auto both = [&](std::int64_t WindowAxis::* field) {
            return of(point(static_cast<double>(x.*field), static_cast<double>(y.*field)));
        };
        const Quantity tap =
            of(lowering.reshape(grid_of(y.taps, x.taps), {taps, 1, 1, 2})) * both(&WindowAxis::dilation);
        const Quantity start =
            of(grid_of(shape[2], shape[3])) * both(&WindowAxis::stride) - both(&WindowAxis::pad_begin);
        const Quantity place = start + tap + of(columns(by_tap(inputs[1].tensor, 2), 1, 2, -1));
        const TensorRef lattices = describe_lattices(of, {place}, along_axis(float_counting(shape[0]), 0, 6));

        RegionSamplingParams params = sampling_of(image, attributes_.pads_with_zeros ? 1 : 0, 1);
        params.pads_with_zeros = attributes_.pads_with_zeros;
        params.most_x = std::nextafter(params.most_x, -1.0F);
        params.most_y = std::nextafter(params.most_y, -1.0F);
        const std::int64_t channels = image.view.sizes[1] / groups;
        const Shape by_pixel = {0, 3, 4, 2, 1, 5};
        return sample_lattices(
            lowering, params,
            channels_of(image, {shape[0], shape[2], shape[3], taps, groups, channels}, {0, 0, 0, 0, channels, 1}),
            permuted(lattices, by_pixel), ScalarOp::multiply,
            inputs.size() > 3 ? permuted(by_tap(inputs[3].tensor, 1), by_pixel) : TensorRef{});
    }

    WindowAttributes window_;
    DeformableAttributes attributes_;
};

}  // namespace

OperationPtr make_deformable_convolution(const WindowAttributes& window, const DeformableAttributes& attributes) {
    return std::make_shared<DeformableConvolution>(window, attributes);
}

}  // namespace keel
