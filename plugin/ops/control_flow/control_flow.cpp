#include "ops/control_flow/control_flow.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/concat/concat.hpp"
#include "ops/state/state.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using OpenShape = std::optional<Shape>;

// A loop's shapes that still change after this many rounds are left wholly open, so that nested loops take few rounds.
constexpr int widening_rounds = 2;

/// What two shapes have in common.
OpenShape widened(OpenShape shape, const OpenShape& other) {
    if (!shape || !other || shape->size() != other->size()) return std::nullopt;
    for (std::size_t axis = 0; axis < shape->size(); ++axis) {
        if ((*shape)[axis] != (*other)[axis]) (*shape)[axis] = dynamic_dim;
    }
    return shape;
}

/// The body as it would have been read with inputs of these shapes.
std::shared_ptr<const Graph> fitted(const std::shared_ptr<const Graph>& body, const Values& arguments,
                                    FoldingBudget& budget) {
    std::vector<GraphPort> ports = body->inputs;
    bool is_same = true;
    for (std::size_t i = 0; i < ports.size(); ++i) {
        Port& port = ports[i].port;
        is_same = is_same && port.shape == arguments[i].known_shape;
        port.shape = arguments[i].known_shape;
        if (port.shape) limits::check_shape(*port.shape);
        port.bounds = port.shape ? PartialShape(port.shape->begin(), port.shape->end()) : PartialShape();
    }
    if (is_same) return body;
    auto again = std::make_shared<Graph>(body->with_inputs(std::move(ports), budget));
    budget = again->folding;
    return again;
}

bool is_true(const TensorRef& condition) {
    if (condition.view.count() != 1)
        refuse("a condition has shape {}, and must be one boolean", shape_text(condition.view.sizes));
    return condition.integers()[0] != 0;
}

/// The places of `slices` on an axis of a known size.
struct Parts {
    Parts(const LoopSlices& slices, const Shape& shape) : axis(normalise_axis(slices.axis, shape.size())) {
        const std::int64_t size = shape[axis];
        const auto place = [&](std::int64_t index) { return index < 0 ? index + size : index; };
        const std::int64_t low = place(slices.stride > 0 ? slices.start : slices.end);
        const std::int64_t high = std::min(place(slices.stride > 0 ? slices.end : slices.start), size - 1);
        if (size == 0) return;
        if (low < 0 || high < 0 || low > high)
            refuse("slices from {} to {} do not fit an axis of size {}", slices.start, slices.end, size);
        const std::int64_t slack = high + 1 - low - slices.part_size;
        first = slices.stride > 0 ? low : low + slack;
        count = slack < 0 ? 0 : std::abs(slack / slices.stride) + 1;
    }

    std::size_t axis;
    std::int64_t first = 0;
    std::int64_t count = 0;
};

}  // namespace

Values If::arguments(std::size_t body, const Values& inputs) const {
    Values chosen;
    for (const BodyInput& source : maps_[body].inputs) chosen.push_back(inputs[*source.input]);
    return chosen;
}

OperationPtr If::fitted_to(const Values& inputs, FoldingBudget& budget) const {
    Bodies bodies = bodies_;
    for (std::size_t body = 0; body < bodies.size(); ++body) {
        // A body that a constant rules out need not fit: the condition often tests the very shapes.
        if (!inputs[0].has_data() || is_true(inputs[0].tensor) == (body == 0))
            bodies[body] = fitted(bodies[body], arguments(body, inputs), budget);
    }
    return with_bodies(bodies);
}

std::vector<Shape> If::output_shapes(const Values& inputs) const {
    std::vector<Shape> shapes;
    for (std::size_t output = 0; output < maps_[0].outputs.size(); ++output) {
        const auto shape_in = [&](std::size_t body) {
            return result(body, maps_[body].outputs[output].output).known_shape;
        };
        const OpenShape shape =
            inputs[0].has_data() ? shape_in(is_true(inputs[0].tensor) ? 0 : 1) : widened(shape_in(0), shape_in(1));
        shapes.push_back(shape ? *shape : throw Undecided{});
    }
    return shapes;
}

void If::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const std::size_t body = is_true(lowering.to_host(inputs[0].tensor)) ? 0 : 1;
    const Values results = lowering.call(*bodies_[body], arguments(body, inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = results[maps_[body].outputs[i].output];
}

OperationPtr Loop::fitted_to(const Values& inputs, FoldingBudget& budget) const {
    const std::vector<BodyInput>& sources = maps_[0].inputs;
    Values arguments;
    for (std::size_t i = 0; i < sources.size(); ++i) {
        const auto& [input, slices, back_edge] = sources[i];
        OpenShape& shape = arguments.emplace_back(input ? inputs[*input] : argument(i, 0, inputs, {})).known_shape;
        if (slices && shape) (*shape)[normalise_axis(slices->axis, shape->size())] = slices->part_size;
    }
    // An input with a back edge has only the sizes that every iteration shares.
    for (int round = 0;; ++round) {
        const auto body = fitted(bodies_[0], arguments, budget);
        bool has_changed = false;
        for (std::size_t i = 0; i < sources.size(); ++i) {
            if (!sources[i].back_edge) continue;
            OpenShape& shape = arguments[i].known_shape;
            const OpenShape shared =
                widened(shape, body->values[body->outputs[*sources[i].back_edge].value].known_shape);
            has_changed = has_changed || shared != shape;
            shape = round < widening_rounds ? shared : std::nullopt;
        }
        if (!has_changed) return with_bodies({body});
    }
}

std::optional<std::size_t> Loop::carried_by(const BodyOutput& output) const {
    const Graph& body = *bodies_[0];
    for (std::size_t i = 0; !output.axis && i < body.inputs.size(); ++i) {
        // One value may have two Results: one for the back edge, and one for the output.
        const auto& back_edge = maps_[0].inputs[i].back_edge;
        if (back_edge && body.outputs[*back_edge].value == body.outputs[output.output].value) return i;
    }
    return std::nullopt;
}

std::vector<Shape> Loop::output_shapes(const Values& /*inputs*/) const {
    const Graph& body = *bodies_[0];
    std::vector<Shape> shapes;
    for (const BodyOutput& output : maps_[0].outputs) {
        const auto carried = carried_by(output);
        Shape& shape = shapes.emplace_back(
            (carried ? body.values[body.inputs[*carried].value] : result(0, output.output)).shape());
        if (output.axis) shape[normalise_axis(*output.axis, shape.size())] = dynamic_dim;
    }
    return shapes;
}

std::int64_t Loop::trip_count(Lowering& lowering, const Values& inputs) const {
    if (!is_true(lowering.to_host(inputs[1].tensor))) return 0;
    const std::int64_t stated = inputs[0].integer();
    if (stated < -1) refuse("its trip count is {}, and must be -1 or more", stated);
    return stated != -1 ? stated : slice_count(inputs).value_or(-1);
}

std::optional<std::int64_t> Loop::slice_count(const Values& inputs) const {
    std::optional<std::int64_t> fewest;
    for (const BodyInput& source : maps_[0].inputs) {
        if (!source.slices) continue;
        const Shape& shape = inputs[*source.input].shape();
        if (shape[normalise_axis(source.slices->axis, shape.size())] == dynamic_dim) return dynamic_dim;
        const std::int64_t count = Parts(*source.slices, shape).count;
        fewest = std::min(fewest.value_or(count), count);
    }
    return fewest;
}

Value Loop::argument(std::size_t place, std::int64_t iteration, const Values& inputs, const Values& last) const {
    const auto& [input, slices, back_edge] = maps_[0].inputs[place];
    if (!input) {
        const Port& port = bodies_[0]->inputs[place].port;
        const Shape shape(port.shape ? port.shape->size() : 0, 1);
        return {port.type, shape, TensorRef::from_integers(port.type, shape, {iteration})};
    }
    if (back_edge && iteration > 0) return last[*back_edge];
    const Value& whole = inputs[*input];
    if (!slices) return whole;
    const Parts parts(*slices, whole.shape());
    if (iteration >= parts.count)
        refuse("input {} of shape {} has only {} slices, and the loop goes on", *input, shape_text(whole.shape()),
               parts.count);
    const TensorView part =
        whole.tensor.view.sliced(parts.axis, parts.first + iteration * slices->stride, slices->part_size);
    return {whole.type, part.sizes, whole.tensor.viewed(part)};
}

Value Loop::after_no_iteration(const BodyOutput& output, const Values& inputs) const {
    if (const auto carried = carried_by(output)) return inputs[*maps_[0].inputs[*carried].input];
    const Value& declared = result(0, output.output);
    Shape shape = empty_shape(declared.known_shape);
    if (output.axis && declared.known_shape) shape[normalise_axis(*output.axis, shape.size())] = 0;
    return {declared.type, shape, filled(declared.type, shape, 0)};
}

void Loop::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const Graph& body = *bodies_[0];
    const PortMap& map = maps_[0];
    const std::int64_t most = trip_count(lowering, inputs);
    const bool is_condition_fixed = !map.condition || body.producer(body.outputs[*map.condition].value).is_constant;
    Values last;
    std::vector<Values> parts(outputs.size());
    for (std::int64_t iteration = 0; iteration != most; ++iteration) {
        Values arguments;
        for (std::size_t i = 0; i < map.inputs.size(); ++i) arguments.push_back(argument(i, iteration, inputs, last));
        last = lowering.call(body, arguments);
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            if (map.outputs[i].axis) parts[i].push_back(last[map.outputs[i].output]);
        }
        if (iteration + 1 == most) break;
        if (map.condition && !is_true(lowering.to_host(last[*map.condition].tensor))) break;
        if (most == -1 && is_condition_fixed)
            refuse("it would never end: its trip count is -1, and its condition is always true");
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const BodyOutput& output = map.outputs[i];
        outputs[i] = most == 0 ? after_no_iteration(output, inputs) : last[output.output];
        if (parts[i].size() < 2) continue;
        if (output.is_reversed) std::ranges::reverse(parts[i]);
        const Concat concat(*output.axis);
        Values whole = {{outputs[i].type, concat.output_shapes(parts[i])[0]}};
        concat.lower(lowering, parts[i], whole);
        outputs[i] = whole[0];
    }
}

std::vector<Shape> SlicedLoop::output_shapes(const Values& inputs) const {
    std::vector<Shape> shapes = Loop::output_shapes(inputs);
    const std::int64_t count = slice_count(inputs).value_or(1);
    for (std::size_t i = 0; count != dynamic_dim && i < shapes.size(); ++i) {
        const BodyOutput& output = maps_[0].outputs[i];
        if (!output.axis) continue;
        const std::size_t axis = normalise_axis(*output.axis, shapes[i].size());
        const std::int64_t part = result(0, output.output).shape()[axis];
        if (part != dynamic_dim) shapes[i][axis] = element_count({count, part});
    }
    return shapes;
}

}  // namespace keel
