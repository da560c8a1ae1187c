// If, Loop and Scan. A body reads the tensors around it by name, and gets them as inputs.
#include <algorithm>

#include "frontends/onnx/rules.hpp"
#include "ops/control_flow/control_flow.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

void add_captured(const Body& body, ValueIds& inputs, PortMap& map) {
    for (const ValueId value : body.captured) {
        map.inputs.push_back({.input = inputs.size()});
        inputs.push_back(value);
    }
}

void define_all(Call& call, const ValueIds& outputs) {
    for (std::size_t i = 0; i < outputs.size(); ++i) call.define(i, outputs[i]);
}

void branch(Call& call) {
    const std::array<std::string, 2> names = {"then_branch", "else_branch"};
    for (const std::string& name : names) {
        if (call.graph(name).outputs.size() != call.output_count() || call.output_count() == 0)
            refuse("it has {} outputs, and its {} has {}", call.output_count(), name, call.graph(name).outputs.size());
    }
    ValueIds inputs = {call.boolean_input(0)};
    // Exporters branch on sizes, often between two ranks. The nodes that follow then know which.
    if (call.is_constant(inputs[0]) && call.folded(inputs[0]).view.count() == 1)
        return define_all(call, call.inlined(names.at(call.folded(inputs[0]).integers()[0] != 0 ? 0 : 1)));

    Bodies bodies;
    std::vector<PortMap> maps(2);
    for (std::size_t side = 0; side < 2; ++side) {
        const Body body = call.body(names.at(side), {});
        bodies.push_back(body.graph);
        add_captured(body, inputs, maps[side]);
        for (std::size_t i = 0; i < call.output_count(); ++i) {
            maps[side].outputs.push_back({i});
            if (body.graph->outputs[i].port.type != bodies[0]->outputs[i].port.type)
                refuse("its branches give different types for output {}", i);
        }
    }
    define_all(call, call.add(std::make_shared<If>(bodies, maps), inputs, call.output_count()));
}

/// Puts a Loop together. The node's inputs start with the trip count and the first condition.
class Iterations {
public:
    Iterations(Call& call, ValueId trip_count, ValueId condition) : call_(call), inputs_{trip_count, condition} {}

    /// Its sizes may change from one iteration to the next, and its rank may not.
    void carry(ValueId first, std::size_t result) {
        Value seen{call_.type(first), call_.value(first).known_shape};
        if (seen.known_shape) std::ranges::fill(*seen.known_shape, dynamic_dim);
        add_input(seen, first, {.back_edge = result});
        map.outputs.push_back({result});
    }

    void add_input(Value seen, std::optional<ValueId> source, BodyInput how) {
        seen_.push_back(std::move(seen));
        if (source) {
            how.input = inputs_.size();
            inputs_.push_back(*source);
        }
        map.inputs.push_back(how);
    }

    void finish(const Call::Adapter& start) {
        if (map.outputs.empty()) refuse("it has no output");
        const Body body = call_.body("body", seen_, start, [&](Call& inside, ValueIds results) {
            for (const BodyOutput& output : map.outputs) {
                // Two carried values must not share a result, since each has its own first value.
                ValueId& result = results[output.output];
                result = output.axis ? unsqueeze(inside, result, {*output.axis})
                                     : inside.add(inside.shared<Identity>(), {result});
            }
            return results;
        });
        for (std::size_t i = 0; i < seen_.size(); ++i) {
            if (map.inputs[i].back_edge) check_carried(seen_[i], body.graph->outputs[*map.inputs[i].back_edge].port, i);
        }
        if (map.condition && body.graph->outputs[*map.condition].port.type != ElementType::boolean)
            refuse("the condition that its body gives is no boolean");
        add_captured(body, inputs_, map);
        define_all(call_, call_.add(std::make_shared<Loop>(Bodies{body.graph}, std::vector{map}), inputs_,
                                    map.outputs.size()));
    }

    PortMap map;

private:
    static void check_carried(const Value& first, const Port& next, std::size_t place) {
        if (first.type != next.type || (first.known_shape && next.shape && first.rank() != next.shape->size()))
            refuse("input {} of its body changes its type or its rank from one iteration to the next", place);
    }

    Call& call_;
    ValueIds inputs_;
    Values seen_;
};

void loop(Call& call) {
    const GraphProto& body = call.graph("body");
    const std::size_t carried = std::max<std::size_t>(call.input_count(), 2) - 2;
    if (body.inputs.size() < 2 || body.outputs.size() < carried + 1)
        refuse("its body has {} inputs and {} outputs, for {} carried values", body.inputs.size(), body.outputs.size(),
               carried);
    const ValueId condition = call.has_input(1) ? call.boolean_input(1) : number(call, ElementType::boolean, 1);
    Iterations iterations(
        call,
        call.has_input(0) ? apply(call, ScalarOp::maximum, call.typed_input(0, ElementType::i64), 0) : index(call, -1),
        condition);
    const auto single = [&](std::size_t input) { return Shape(body.inputs[input].shape == Shape{1} ? 1 : 0, 1); };
    iterations.add_input({ElementType::i64, single(0)}, std::nullopt, {});
    iterations.add_input({ElementType::boolean, call.value(condition).known_shape}, condition, {});
    for (std::size_t i = 0; i < carried; ++i) iterations.carry(call.input(i + 2), i + 1);
    for (std::size_t i = carried + 1; i < body.outputs.size(); ++i) iterations.map.outputs.push_back({i, 0});
    iterations.map.condition = 0;
    // A body runs only while the condition is true. One that hands it on then needs no wait for the device.
    iterations.finish([&](Call& inside, ValueIds inputs) {
        inputs[1] = inside.constant(TensorRef::from_integers(ElementType::boolean, single(1), {1}));
        return inputs;
    });
}

void scan(Call& call) {
    const std::int64_t scanned = call.integer("num_scan_inputs");
    const std::int64_t states =
        std::ssize(call.node.inputs) - std::clamp<std::int64_t>(scanned, 0, std::ssize(call.node.inputs));
    const std::int64_t results = std::ssize(call.graph("body").outputs) - states;
    if (scanned < 1 || scanned > std::ssize(call.node.inputs) || results < 0)
        refuse("attribute num_scan_inputs is {}, which does not fit its inputs and its body", scanned);
    const auto per_tensor = [&](const std::string& name, std::int64_t count) {
        Shape values = call.integers(name, Shape(count));
        if (std::ssize(values) != count)
            refuse("attribute {} has {} values, and must have {}", name, values.size(), count);
        return values;
    };
    const Shape axes = per_tensor("scan_input_axes", scanned);
    const Shape directions = per_tensor("scan_input_directions", scanned);

    // The trip count makes a shorter input an error.
    ValueId length = index(call, 0);
    for (std::int64_t i = 0; i < scanned; ++i)
        length = apply(call, ScalarOp::maximum, {length, size_of(call, call.input(states + i), axes[i])});
    Iterations iterations(call, length, number(call, ElementType::boolean, 1));
    for (std::int64_t i = 0; i < states; ++i) iterations.carry(call.input(i), i);
    for (std::int64_t i = 0; i < scanned; ++i) {
        const ValueId whole = call.input(states + i);
        Shape shape = call.shape(whole);
        shape[normalise_axis(axes[i], shape.size())] = 1;
        const LoopSlices slices = directions[i] == 0 ? LoopSlices{axes[i]} : LoopSlices{axes[i], -1, 0, -1};
        iterations.add_input({call.type(whole), shape}, whole, {.slices = slices});
    }
    const Shape output_axes = per_tensor("scan_output_axes", results);
    const Shape output_directions = per_tensor("scan_output_directions", results);
    for (std::int64_t i = 0; i < results; ++i)
        iterations.map.outputs.push_back(
            {static_cast<std::size_t>(states + i), output_axes[i], output_directions[i] != 0});
    iterations.finish([&](Call& inside, ValueIds inputs) {
        for (std::int64_t i = 0; i < scanned; ++i) inputs[states + i] = squeeze(inside, inputs[states + i], {axes[i]});
        return inputs;
    });
}

}  // namespace

void add_control_flow_rules(Rules& rules) {
    rules["If"] = {branch};
    rules["Loop"] = {loop};
    rules["Scan"] = {scan, 9};
}

}  // namespace keel::onnx
