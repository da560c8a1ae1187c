// Operations that give a view where strides allow one, and otherwise a copy.
#pragma once

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "ops/view/views.hpp"

namespace keel {

class Identity : public Reshaping {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
};

class Reshape : public Reshaping {
public:
    /// With `zero_copies`, a 0 in the pattern stands for the size of the same axis of the input.
    explicit Reshape(bool zero_copies) : zero_copies_(zero_copies) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!inputs[1].has_data()) return {dynamic_shape_from(inputs[1])};
        const Shape pattern = inputs[1].integers();
        const auto misfit = [&] {
            refuse("shape {} cannot be reshaped to {}", shape_text(inputs[0].shape()), shape_text(pattern));
        };
        if (std::ranges::count(pattern, -1) > 1 || std::ranges::any_of(pattern, [](auto size) { return size < -1; }))
            misfit();

        // A size that is copied cancels on both sides, even where it is dynamic or zero.
        Shape shape = pattern;
        Shape source = inputs[0].shape();
        Shape stated = pattern;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (pattern[axis] == -1) stated[axis] = 1;
            if (pattern[axis] != 0 || !zero_copies_) continue;
            if (axis >= source.size()) misfit();
            shape[axis] = std::exchange(source[axis], 1);
            stated[axis] = 1;
        }
        if (!is_static(source)) return {shape};

        const std::int64_t available = element_count(source);
        const std::int64_t taken = element_count(stated);
        const auto open = std::ranges::find(pattern, -1);
        if (open != pattern.end()) shape[open - pattern.begin()] = taken == 0 ? 0 : available / taken;
        if (is_static(shape) && element_count(shape) != element_count(inputs[0].shape())) misfit();
        return {shape};
    }

private:
    bool zero_copies_;
};

class Squeeze : public Reshaping {
public:
    /// A named axis whose size is not 1 stays, as in OpenVINO, or else is refused.
    explicit Squeeze(bool is_strict = false) : is_strict_(is_strict) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& source = inputs[0].shape();
        const Shape axes = inputs.size() > 1 ? normalise_axes(inputs[1].integers(), source.size()) : Shape{};
        Shape shape;
        for (std::int64_t axis = 0; axis < std::ssize(source); ++axis) {
            const bool named = axes.empty() || std::ranges::count(axes, axis) != 0;
            if (named && is_strict_ && !axes.empty()) {
                if (!common_size(source[axis], 1))
                    refuse("axis {} of shape {} is not of size 1", axis, shape_text(source));
                continue;
            }
            if (named && source[axis] == dynamic_dim) throw Undecided{};
            if (!named || source[axis] != 1) shape.push_back(source[axis]);
        }
        return {shape};
    }

private:
    bool is_strict_;
};

/// To a matrix, whose rows are made of the axes from `axis` on.
class Flatten : public Reshaping {
public:
    explicit Flatten(std::int64_t axis) : axis_(axis) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!inputs[0].known_shape) return {{dynamic_dim, dynamic_dim}};
        const Shape& shape = inputs[0].shape();
        const auto middle = axis_ == std::ssize(shape)
                                ? shape.end()
                                : shape.begin() + static_cast<std::ptrdiff_t>(normalise_axis(axis_, shape.size()));
        return {{product_of({shape.begin(), middle}), product_of({middle, shape.end()})}};
    }

private:
    std::int64_t axis_;
};

/// Its input, whose rank the model states where no shape rule can tell it.
class WithRank : public Reshaping {
public:
    explicit WithRank(std::size_t rank) : rank_(rank) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!inputs[0].known_shape) return {Shape(rank_, dynamic_dim)};
        if (inputs[0].rank() != rank_)
            refuse("it gives shape {}, and the model states rank {}", shape_text(inputs[0].shape()), rank_);
        return {inputs[0].shape()};
    }

private:
    std::size_t rank_;
};

class Unsqueeze : public Reshaping {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (!inputs[1].has_data()) return {Shape(shape.size() + dynamic_shape_from(inputs[1]).size(), dynamic_dim)};
        const Shape given = inputs[1].integers();
        const Shape axes = normalise_axes(given, shape.size() + given.size());
        if (axes.size() != given.size()) refuse("axes {} repeat", shape_text(given));
        for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
        return {shape};
    }
};

class Tile : public ViewOperation {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!inputs[1].has_data())
            return {Shape(std::max(inputs[0].rank(), dynamic_shape_from(inputs[1]).size()), dynamic_dim)};
        const Shape pairs = repeated(inputs);
        Shape shape;
        for (std::size_t axis = 0; axis < pairs.size(); axis += 2) {
            shape.push_back(pairs[axis + 1] == dynamic_dim ? dynamic_dim
                                                           : element_count({pairs[axis], pairs[axis + 1]}));
        }
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        TensorView view = inputs[0].tensor.view;
        for (std::size_t axis = view.rank(); axis-- > 0;) view = view.with_new_axis(axis);
        outputs[0].tensor =
            lowering.reshape(inputs[0].tensor.viewed(view.broadcast_to(repeated(inputs))), outputs[0].shape());
    }

private:
    /// The repeats and the size of each axis in turn.
    static Shape repeated(const Values& inputs) {
        Shape sizes = inputs[0].shape();
        Shape repeats = inputs[1].integers();
        const std::size_t rank = std::max(sizes.size(), repeats.size());
        sizes.insert(sizes.begin(), rank - sizes.size(), 1);
        repeats.insert(repeats.begin(), rank - repeats.size(), 1);
        Shape pairs;
        for (std::size_t axis = 0; axis < rank; ++axis)
            pairs.insert(pairs.end(), {std::max<std::int64_t>(repeats[axis], 0), sizes[axis]});
        return pairs;
    }
};

}  // namespace keel
