#include "ops/regions/lattices.hpp"

#include <algorithm>

#include "ops/windows.hpp"

namespace keel {

TensorRef describe_lattices(Calculation& of, const Lattice& lattice, const TensorRef& images) {
    const Quantity image_and_angle = where(of(point(0, 1)) > 0, lattice.angle, of(images));
    return of.side_by_side({lattice.first, lattice.step, lattice.count, image_and_angle});
}

TensorRef ready_to_sample(Lowering& lowering, const TensorRef& data, std::int64_t lattices) {
    constexpr std::int64_t few_channels = 8;
    const Shape& shape = data.view.sizes;
    if (data.view.strides[1] == 1 || shape[1] < few_channels || lattices <= shape[0] * shape[2] * shape[3] / 4)
        return data;
    TensorRef copy = allocate_channels_last(lowering, ElementType::f32, shape);
    lowering.copy(permuted(data, {0, 2, 3, 1}), permuted(copy, {0, 2, 3, 1}));
    return copy;
}

RegionSamplingParams sampling_of(const TensorRef& data, float before, float after) {
    const TensorView& view = data.view;
    // A float holds each index up to here.
    if (std::ranges::max({view.sizes[0], view.sizes[2], view.sizes[3]}) > std::int64_t{1} << 24)
        refuse("shape {} is too large to sample", shape_text(view.sizes));
    return {.images = {view.sizes[0], view.strides[0]},
            .rows = {view.sizes[2], view.strides[2]},
            .columns = {view.sizes[3], view.strides[3]},
            .least_position = -before,
            .most_x = static_cast<float>(view.sizes[3] - 1) + after,
            .most_y = static_cast<float>(view.sizes[2] - 1) + after};
}

TensorRef channels_of(const TensorRef& data, const Shape& shape, const Shape& channel_steps) {
    TensorView view{data.view.type, shape, channel_steps, data.view.offset};
    for (std::int64_t& stride : view.strides) stride *= data.view.strides[1];
    return data.viewed(view);
}

TensorRef sample_lattices(Lowering& lowering, const RegionSamplingParams& params, const TensorRef& channels,
                          const TensorRef& lattices, ScalarOp join, const TensorRef& operand) {
    Shape shape = channels.view.sizes;
    TensorRef output = lowering.allocate(ElementType::f32, shape);
    shape.back() = lattice_fields;
    std::vector<TensorRef> tensors = {channels, broadcast(lattices, shape)};
    KernelDesc op{.params = params};
    if (operand.storage) {
        const int result = op.expression.add({.op = ScalarOp::result});
        op.expression.apply(join, {result, op.expression.operand(0)});
        tensors.push_back(broadcast(operand, output.view.sizes));
    }
    lowering.emit(std::move(op), tensors, output);
    return output;
}

}  // namespace keel
