#include "ops/recurrence/linear_attention.hpp"

#include <algorithm>
#include <numeric>

#include "base/errors.hpp"
#include "ops/recurrence/recurrence.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using In = RecurrenceInput;

/// With each head on `axis` repeated to make `heads`, and those then cut into `groups`.
TensorRef in_groups(Lowering& lowering, const TensorRef& tensor, std::size_t axis, std::int64_t groups,
                    std::int64_t heads) {
    TensorView repeats = tensor.view.with_new_axis(axis + 1);
    repeats.sizes[axis + 1] = heads / repeats.sizes[axis];
    Shape shape = repeats.sizes;
    shape[axis] = groups;
    shape[axis + 1] = heads / groups;
    return shape == repeats.sizes ? tensor.viewed(repeats) : lowering.reshape(tensor.viewed(repeats), shape);
}

}  // namespace

std::vector<Shape> LinearAttention::output_shapes(const Values& inputs) const {
    const Shape& q = inputs[In::query].shape();
    const Shape& k = inputs[In::key].shape();
    const Shape& v = inputs[In::value].shape();
    const std::int64_t heads = std::max(q[2], v[2]);
    const bool fits = std::min({q[2], k[2], v[2]}) > 0 && heads % q[2] == 0 && heads % v[2] == 0 && v[2] % k[2] == 0 &&
                      q[3] > 0 && v[3] > 0 && shapes_agree(k, {q[0], q[1], k[2], q[3]}) &&
                      shapes_agree(v, {q[0], q[1], v[2], v[3]});
    if (!fits) refuse("Q {}, K {} and V {} do not fit together", shape_text(q), shape_text(k), shape_text(v));
    std::vector<Shape> shapes = {{q[0], q[1], heads, v[3]}, {q[0], v[2], q[3], v[3]}};
    if (keeps_states_) shapes.push_back({q[0], q[1], v[2], q[3], v[3]});
    return shapes;
}

void LinearAttention::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Shape& y = outputs[0].shape();
    const Shape& state = outputs[1].shape();
    const TensorRef first_state = broadcast(inputs[In::states].tensor, state);
    if (element_count(y) == 0) {
        for (Value& output : outputs) output.tensor = filled(output.type, output.shape(), 0);
        outputs[1].tensor = first_state;
        return;
    }

    // Queries that share a state each run the recurrence on a copy of it.
    const std::int64_t heads = y[2];
    const std::int64_t groups = std::gcd(inputs[In::query].shape()[2], inputs[In::key].shape()[2]);
    Values operands;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        TensorRef tensor = inputs[input].tensor;
        if (input == In::states) tensor = first_state.viewed(first_state.view.with_last_axes_swapped());
        if (input == In::decay || input == In::rate)
            tensor = broadcast(tensor, {y[0], y[1], state[1], tensor.view.inner_size()});
        tensor = in_groups(lowering, tensor, input == In::states ? 1 : 2, groups, heads);
        operands.push_back({inputs[input].type, tensor.view.sizes, tensor});
    }
    const Recurrence recurrence({.form = inputs.size() > In::rate ? RecurrenceForm::delta : RecurrenceForm::gated,
                                 .scale = scale_,
                                 .snapshots = keeps_states_ ? y[1] : 1,
                                 .transposes_states = true});
    Values flat = {{ElementType::f32, recurrence.output_shapes(operands)[0]}};
    recurrence.lower(lowering, operands, flat);

    const TensorRef& all = flat[0].tensor;
    outputs[0].tensor = all.viewed(TensorView::dense(ElementType::f32, y));
    const std::int64_t snapshots = recurrence.params.snapshots;
    TensorView states = TensorView::dense(ElementType::f32, {snapshots, y[0], heads, state[2], state[3]})
                            .sliced(2, 0, state[1], heads / state[1]);
    states.offset += element_count(y);
    outputs[1].tensor = all.viewed(states.without_axis(0));
    if (keeps_states_)
        outputs[2].tensor = all.viewed(states.sliced(0, snapshots - 1, snapshots, -1).permuted({1, 0, 2, 3, 4}));
}

}  // namespace keel
