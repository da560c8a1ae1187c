#include "ops/view/views.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/limits.hpp"

namespace keel {

std::vector<Shape> Broadcast::output_shapes(const Values& inputs) const {
    const Shape target = inputs[1].has_data() ? inputs[1].integers() : dynamic_shape_from(inputs[1]);
    if (inputs[1].has_data()) element_count(target);
    return {mode_ == BroadcastMode::bidirectional ? broadcast_shapes(inputs[0].shape(), target) : target};
}

void Broadcast::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    TensorView view = inputs[0].tensor.view;
    const std::size_t rank = outputs[0].rank();
    if (mode_ == BroadcastMode::mapped && view.rank() > 0) {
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

}  // namespace keel
