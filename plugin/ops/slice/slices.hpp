// Operations that take parts of a tensor, as views.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/view/views.hpp"

namespace keel {

/// One rule on views gives both the shapes and the tensors.
class Slicing : public ViewOperation {
public:
    bool takes_parts() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        std::vector<Shape> shapes;
        for (const TensorView& part : parts({.sizes = inputs[0].shape(), .strides = Shape(inputs[0].rank())}, inputs))
            shapes.push_back(part.sizes);
        return shapes;
    }

    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        const std::vector<TensorView> views = parts(inputs[0].tensor.view, inputs);
        for (std::size_t i = 0; i < views.size(); ++i) outputs[i].tensor = inputs[0].tensor.viewed(views[i]);
    }

protected:
    static constexpr std::int64_t far = std::numeric_limits<std::int64_t>::max();

    /// Python's rule for start:stop:step. A dynamic axis stays dynamic.
    static TensorView slice_axis(const TensorView& view, std::size_t axis, std::int64_t start, std::int64_t stop,
                                 std::int64_t step) {
        if (step == 0) refuse("a step is 0");
        const std::int64_t size = view.sizes[axis];
        if (size == dynamic_dim) return view;
        step = std::clamp(step, -size - 1, size + 1);
        const std::int64_t lowest = step > 0 ? 0 : -1;
        const auto place = [&](std::int64_t index) {
            return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
        };
        const std::int64_t distance = step > 0 ? place(stop) - place(start) : place(start) - place(stop);
        return view.sliced(axis, place(start), distance > 0 ? ceil_div(distance, std::abs(step)) : 0, step);
    }

    /// The starts, stops and steps of inputs 1 to 3, where they are known.
    struct Bounds {
        explicit Bounds(const Values& inputs) : count(dynamic_shape_from(inputs[1]).size()), steps(count, 1) {
            known = inputs[1].has_data() && inputs[2].has_data() && (inputs.size() < 4 || inputs[3].has_data());
            if (!known) return;
            starts = inputs[1].integers();
            stops = inputs[2].integers();
            if (inputs.size() > 3) steps = inputs[3].integers();
            if (stops.size() != count || steps.size() != count) refuse("its starts, stops and steps differ in length");
        }
        std::size_t count;
        bool known;
        Shape starts;
        Shape stops;
        Shape steps;
    };

    virtual std::vector<TensorView> parts(TensorView view, const Values& inputs) const = 0;
};

class Slice : public Slicing {
public:
    /// In reverse, unless the bounds are Python's, a start before the axis is its first element, and the largest i32 or
    /// i64 as a stop is past that element.
    explicit Slice(bool has_python_bounds = true) : has_python_bounds_(has_python_bounds) {}

    Shape known_sizes(const Values& inputs) const override {
        const Shape sizes = inputs[0].sizes();
        const TensorView part = parts(TensorView::dense(inputs[0].type, inputs[0].shape()), inputs)[0];
        Shape chosen;
        for (std::int64_t i = 0; i < part.count(); ++i) chosen.push_back(sizes[part.block_offset(i, 0)]);
        return chosen;
    }

    std::vector<TensorView> parts(TensorView view, const Values& inputs) const override {
        if (inputs.size() > 4 && !inputs[4].has_data()) {
            std::ranges::fill(view.sizes, dynamic_dim);
            return {view};
        }
        const Bounds bounds(inputs);
        Shape axes(bounds.count);
        std::iota(axes.begin(), axes.end(), 0);
        if (inputs.size() > 4) axes = inputs[4].integers();
        if (normalise_axes(axes, view.rank()).size() != bounds.count || axes.size() != bounds.count) {
            refuse("axes {} do not match its {} starts", shape_text(axes), bounds.count);
        }
        for (std::size_t i = 0; i < axes.size(); ++i) {
            const std::size_t axis = normalise_axis(axes[i], view.rank());
            if (!bounds.known) {
                view.sizes[axis] = dynamic_dim;
                continue;
            }
            std::int64_t start = bounds.starts[i];
            std::int64_t stop = bounds.stops[i];
            if (!has_python_bounds_ && bounds.steps[i] < 0) {
                start = std::max(start, -view.sizes[axis]);
                if (stop == far || stop == std::numeric_limits<std::int32_t>::max()) stop = -far;
            }
            view = slice_axis(view, axis, start, stop, bounds.steps[i]);
        }
        return {view};
    }

private:
    bool has_python_bounds_;
};

/// For each place in the bounds, whether it has that meaning. A mask may be shorter than the bounds.
struct SliceMasks {
    Shape from_start;
    Shape to_end;
    Shape new_axis;
    Shape shrink;
    Shape ellipsis;
};

class StridedSlice : public Slicing {
public:
    explicit StridedSlice(SliceMasks masks) : masks_(std::move(masks)) {}

    std::vector<TensorView> parts(TensorView view, const Values& inputs) const override {
        const Bounds bounds(inputs);
        std::size_t axis = 0;
        for (std::size_t i = 0; i < bounds.count; ++i) {
            if (is_set(masks_.ellipsis, i)) {
                std::size_t later = 0;
                for (std::size_t j = i + 1; j < bounds.count; ++j) later += is_set(masks_.new_axis, j) ? 0 : 1;
                axis = std::max(axis, view.rank() - std::min(later, view.rank()));
            } else if (is_set(masks_.new_axis, i)) {
                view = view.with_new_axis(axis++);
            } else if (axis >= view.rank()) {
                refuse("it slices more axes than shape {} has", shape_text(inputs[0].shape()));
            } else if (is_set(masks_.shrink, i)) {
                take_index(view, axis, bounds.known && !is_set(masks_.from_start, i) ? bounds.starts[i] : 0);
            } else if (!bounds.known) {
                view.sizes[axis++] = dynamic_dim;
            } else {
                const std::int64_t end = bounds.steps[i] > 0 ? far : -far;
                // Unlike Python, it moves a begin that lies before the axis to the first element, in reverse too.
                const std::int64_t begin = std::max(bounds.starts[i], -view.sizes[axis]);
                view = slice_axis(view, axis++, is_set(masks_.from_start, i) ? -end : begin,
                                  is_set(masks_.to_end, i) ? end : bounds.stops[i], bounds.steps[i]);
            }
        }
        return {view};
    }

private:
    static bool is_set(const Shape& mask, std::size_t i) { return i < mask.size() && mask[i] != 0; }

    static void take_index(TensorView& view, std::size_t axis, std::int64_t index) {
        const std::int64_t size = view.sizes[axis];
        if (size != dynamic_dim) {
            if (index < -size || index >= size) refuse("index {} is outside the axis of size {}", index, size);
            view.offset += (index < 0 ? index + size : index) * view.strides[axis];
        }
        view = view.without_axis(axis);
    }

    SliceMasks masks_;
};

/// Into equal parts, or into the lengths of a third input, of which one may be -1.
class Split : public Slicing {
public:
    explicit Split(std::int64_t equal_parts = 1, bool last_may_be_shorter = false)
        : equal_parts_(equal_parts), last_may_be_shorter_(last_may_be_shorter) {
        if (equal_parts_ < 1 || equal_parts_ > limits::list_length) refuse("num_splits is {}", equal_parts_);
    }

    std::vector<TensorView> parts(TensorView view, const Values& inputs) const override {
        const std::size_t axis = normalise_axis(inputs[1].integer(), view.rank());
        const std::int64_t size = view.sizes[axis];
        if (inputs.size() > 2 && !inputs[2].has_data()) {
            if (!is_static(inputs[2].shape()) || element_count(inputs[2].shape()) > limits::list_length)
                throw Undecided{};
            view.sizes[axis] = dynamic_dim;
            std::vector<TensorView> open(element_count(inputs[2].shape()), view);
            return open;
        }
        Shape lengths = inputs.size() > 2 ? inputs[2].integers() : even_lengths(size);
        const auto misfit = [&] {
            refuse("an axis of size {} does not split into {}", size == dynamic_dim ? "?" : std::to_string(size),
                   shape_text(lengths));
        };
        std::int64_t total = 0;
        for (const std::int64_t length : lengths) {
            if (length < -1 || __builtin_add_overflow(total, length, &total) || total == far) misfit();
        }
        if (size != dynamic_dim) {
            if (std::ranges::count(lengths, -1) > 1) misfit();
            const std::int64_t rest = size - total;
            const auto open = std::ranges::find(lengths, -1);
            if (open == lengths.end() ? rest != 0 : rest < 1) misfit();
            if (open != lengths.end()) *open = rest - 1;
        }
        std::vector<TensorView> views;
        std::int64_t start = 0;
        for (const std::int64_t length : lengths)
            views.push_back(view.sliced(axis, std::exchange(start, start + length), length));
        return views;
    }

private:
    Shape even_lengths(std::int64_t size) const {
        Shape lengths(equal_parts_, size == dynamic_dim ? size : ceil_div(size, equal_parts_));
        if (last_may_be_shorter_) lengths.back() = dynamic_dim;
        return lengths;
    }

    std::int64_t equal_parts_;
    bool last_may_be_shorter_;
};

}  // namespace keel
