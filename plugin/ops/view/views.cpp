#include "ops/view/views.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/limits.hpp"

namespace keel {
namespace {

class Identity : public Reshaping {
public:
    using Reshaping::Reshaping;
    std::vector<Shape> output_shapes(const Values& inputs) const override { return {inputs[0].shape()}; }
};

class Reshape : public Reshaping {
public:
    explicit Reshape(const Layer& layer) : Reshaping(layer), zero_copies_(layer.flag("special_zero", false)) {}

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
    /// `allow_axis_skip` leaves the rank open until the sizes are known, and this rule always does.
    explicit Squeeze(const Layer& layer) : Reshaping(layer) { layer.ignore("allow_axis_skip"); }

    /// An axis whose size is not 1 stays, as in OpenVINO.
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& source = inputs[0].shape();
        const Shape axes = inputs.size() > 1 ? normalise_axes(inputs[1].integers(), source.size()) : Shape{};
        Shape shape;
        for (std::int64_t axis = 0; axis < std::ssize(source); ++axis) {
            const bool named = axes.empty() || std::ranges::count(axes, axis) != 0;
            if (named && source[axis] == dynamic_dim) throw Undecided{};
            if (!named || source[axis] != 1) shape.push_back(source[axis]);
        }
        return {shape};
    }
};

class Unsqueeze : public Reshaping {
public:
    using Reshaping::Reshaping;

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        const Shape given = inputs[1].integers();
        const Shape axes = normalise_axes(given, shape.size() + given.size());
        if (axes.size() != given.size()) refuse("axes {} repeat", shape_text(given));
        for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
        return {shape};
    }
};

}  // namespace

Broadcast::Broadcast(const Layer& layer)
    : ViewOperation(layer), mode_(layer.choice("mode", {"numpy", "bidirectional", "explicit", "none"})) {
    // OpenVINO writes the explicit mode of the first Broadcast so.
    if (mode_ == "none") mode_ = "explicit";
    if (mode_ == "explicit" && layer.input_types.size() < 3) refuse("the explicit mode needs a map of axes");
}

std::vector<Shape> Broadcast::output_shapes(const Values& inputs) const {
    const Shape target = inputs[1].has_data() ? inputs[1].integers() : dynamic_shape_from(inputs[1]);
    if (inputs[1].has_data()) element_count(target);
    return {mode_ == "bidirectional" ? broadcast_shapes(inputs[0].shape(), target) : target};
}

void Broadcast::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    TensorView view = inputs[0].tensor.view;
    const std::size_t rank = outputs[0].rank();
    if (mode_ == "explicit" && view.rank() > 0) {
        const Shape kept = inputs[2].integers();
        if (kept.size() != view.rank() || kept != normalise_axes(kept, rank))
            refuse("{} is no map of axes for shape {}", shape_text(kept), shape_text(view.sizes));
        for (std::size_t axis = 0; axis < rank; ++axis) {
            if (std::ranges::count(kept, static_cast<std::int64_t>(axis)) == 0) view = view.with_new_axis(axis);
        }
    }
    outputs[0].tensor = inputs[0].tensor.viewed(view.broadcast_to(outputs[0].shape()));
}

Shape dynamic_shape_from(const Value& sizes) {
    if (!is_static(sizes.shape())) throw Undecided{};
    const std::int64_t rank = element_count(sizes.shape());
    if (std::cmp_greater(rank, limits::axes))
        refuse("a shape of {} axes is more than the {} that Keel takes", rank, limits::axes);
    return sizes.known_sizes.empty() ? Shape(static_cast<std::size_t>(rank), dynamic_dim) : sizes.known_sizes;
}

Shape Transpose::order(const Values& inputs) {
    Shape order = inputs[1].integers();
    const std::size_t rank = inputs[0].rank();
    if (order.empty()) {
        for (std::size_t axis = rank; axis-- > 0;) order.push_back(static_cast<std::int64_t>(axis));
    }
    if (order.size() != rank || normalise_axes(order, rank).size() != rank) {
        refuse("{} is no order for the axes of shape {}", shape_text(order), shape_text(inputs[0].shape()));
    }
    for (std::int64_t& axis : order) axis = static_cast<std::int64_t>(normalise_axis(axis, rank));
    return order;
}

std::vector<Shape> Transpose::output_shapes(const Values& inputs) const {
    Shape shape;
    for (const std::int64_t axis : order(inputs)) shape.push_back(inputs[0].shape()[axis]);
    return {shape};
}

void Transpose::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    outputs[0].tensor = inputs[0].tensor.viewed(inputs[0].tensor.view.permuted(order(inputs)));
}

void add_view_rules(LayerRules& rules) {
    rules["Identity"] = rule_for<Identity>(1, 1);
    rules["Reshape"] = rule_for<Reshape>(2, 2);
    rules["Squeeze"] = rule_for<Squeeze>(1, 2);
    rules["Unsqueeze"] = rule_for<Unsqueeze>(2, 2);
    rules["Transpose"] = rule_for<Transpose>(2, 2);
    rules["Broadcast"] = rule_for<Broadcast>(2, 3);
}

}  // namespace keel
