// Operations that give every element of their input once, in another order.
#pragma once

#include <algorithm>

#include "base/errors.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel {

class Regrouping : public ViewOperation {
protected:
    /// Splits axes, puts the parts in another order, and joins them again.
    static TensorRef regroup(Lowering& lowering, const TensorRef& tensor, const Shape& parts, const Shape& order,
                             const Shape& shape) {
        const TensorRef split = lowering.reshape(tensor, parts);
        return lowering.reshape(split.viewed(split.view.permuted(order)), shape);
    }

    static std::int64_t divided(std::int64_t size, std::int64_t parts) {
        if (size == dynamic_dim) return size;
        if (size % parts != 0) refuse("an axis of size {} does not split into {} equal parts", size, parts);
        return size / parts;
    }

    static std::int64_t multiplied(std::int64_t size, std::int64_t factor) {
        return size == dynamic_dim ? size : element_count({size, factor});
    }
};

/// DepthToSpace, and SpaceToDepth, which undoes it.
class Blocks : public Regrouping {
public:
    Blocks(bool to_space, bool depth_first, std::int64_t block)
        : to_space_(to_space), depth_first_(depth_first), block_(block) {
        if (block_ < 1) refuse("block_size is {}", block_);
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (shape.size() < 3) refuse("shape {} has no axis of space", shape_text(shape));
        shape[1] = (to_space_ ? divided : multiplied)(shape[1], element_count(Shape(shape.size() - 2, block_)));
        for (std::size_t axis = 2; axis < shape.size(); ++axis)
            shape[axis] = (to_space_ ? multiplied : divided)(shape[axis], block_);
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& deep = to_space_ ? inputs[0].shape() : outputs[0].shape();
        const std::int64_t channels = (to_space_ ? outputs[0].shape() : inputs[0].shape())[1];
        const std::int64_t spaces = std::ssize(deep) - 2;
        const Shape blocks(spaces, block_);

        // The parts of the deep tensor, and the order in which the wide one has them.
        const Shape parts = joined({{deep[0]},
                                    depth_first_ ? joined({{channels}, blocks}) : joined({blocks, {channels}}),
                                    sizes_between(deep, 2, deep.size())});
        Shape order = {0, depth_first_ ? 1 : 1 + spaces};
        for (std::int64_t space = 0; space < spaces; ++space)
            order.insert(order.end(), {2 + spaces + space, (depth_first_ ? 2 : 1) + space});
        const Shape wide_parts = TensorView::dense(inputs[0].type, parts).permuted(order).sizes;
        outputs[0].tensor = regroup(lowering, inputs[0].tensor, to_space_ ? parts : wide_parts,
                                    to_space_ ? order : inverse_order(order), outputs[0].shape());
    }

private:
    bool to_space_;
    bool depth_first_;
    std::int64_t block_;
};

class ShuffleChannels : public Regrouping {
public:
    ShuffleChannels(std::int64_t axis, std::int64_t groups) : axis_(axis), groups_(groups) {
        if (groups_ < 1) refuse("group is {}", groups_);
    }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        divided(inputs[0].shape()[normalise_axis(axis_, inputs[0].rank())], groups_);
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = inputs[0].shape();
        const std::size_t axis = normalise_axis(axis_, shape.size());
        const Shape parts = {element_count(sizes_between(shape, 0, axis)), groups_, shape[axis] / groups_,
                             element_count(sizes_between(shape, axis + 1, shape.size()))};
        outputs[0].tensor = regroup(lowering, inputs[0].tensor, parts, {0, 2, 1, 3}, shape);
    }

private:
    std::int64_t axis_;
    std::int64_t groups_;
};

class Roll : public ViewOperation {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape shifts = inputs[1].integers();
        const Shape axes = inputs[2].integers();
        if (shifts.size() != 1 && shifts.size() != axes.size())
            refuse("it has {} shifts for {} axes", shifts.size(), axes.size());
        TensorRef rolled = inputs[0].tensor;
        for (std::size_t i = 0; i < axes.size(); ++i) {
            const std::size_t axis = normalise_axis(axes[i], rolled.view.rank());
            const std::int64_t size = rolled.view.sizes[axis];
            const std::int64_t shift = size == 0 ? 0 : (shifts[shifts.size() == 1 ? 0 : i] % size + size) % size;
            if (shift == 0) continue;
            const TensorRef next = lowering.allocate_for(outputs[0]);
            const auto move = [&](std::int64_t from, std::int64_t to, std::int64_t length) {
                lowering.copy(rolled.viewed(rolled.view.sliced(axis, from, length)),
                              next.viewed(next.view.sliced(axis, to, length)));
            };
            move(0, shift, size - shift);
            move(size - shift, 0, shift);
            rolled = next;
        }
        outputs[0].tensor = rolled;
    }
};

/// The second input lists the axes, or has a boolean for each.
class Reverse : public ViewOperation {
public:
    explicit Reverse(bool by_mask) : by_mask_(by_mask) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }

    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        TensorView view = inputs[0].tensor.view;
        const Shape given = by_mask_ ? inputs[1].integers() : normalise_axes(inputs[1].integers(), view.rank());
        if (by_mask_ && given.size() != view.rank())
            refuse("its mask has {} elements for shape {}", given.size(), shape_text(view.sizes));
        for (std::size_t axis = 0; axis < view.rank(); ++axis) {
            if (by_mask_ ? given[axis] != 0 : std::ranges::count(given, static_cast<std::int64_t>(axis)) != 0)
                view = view.sliced(axis, view.sizes[axis] - 1, view.sizes[axis], -1);
        }
        outputs[0].tensor = inputs[0].tensor.viewed(view);
    }

private:
    bool by_mask_;
};

}  // namespace keel
