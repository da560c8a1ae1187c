// Ops that move elements by a fixed rule, and those that make constants and shapes.
#include "base/elements.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/pad/pad.hpp"
#include "ops/rearrange/rearrangement.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/shape/range.hpp"
#include "ops/slice/slices.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

ValueId constant(Call& call) {
    if (call.has("value_int")) return index(call, call.integer("value_int"));
    if (call.has("value_ints")) return list(call, call.integers("value_ints"));
    if (call.has("value_float")) return number(call, ElementType::f32, call.real("value_float"));
    if (call.has("value_floats")) return float_list(call, call.reals("value_floats"));
    if (!call.has("value") && !call.node.attributes.empty())
        refuse("Keel does not act on its attribute {}", call.node.attributes.begin()->first);
    return call.tensor("value");
}

ValueId constant_of_shape(Call& call) {
    const ValueId value = call.has("value") ? call.tensor("value") : number(call, ElementType::f32, 0);
    if (is_weight_only(call.type(value))) refuse("Keel makes no tensor of {}", to_string(call.type(value)));
    return broadcast_to(call, reshape(call, value, {}), call.integer_input(0));
}

ValueId sizes(Call& call) {
    const ValueId all = shape_of(call, call.packed_input(0));
    const std::int64_t start = call.integer("start", 0);
    const std::int64_t end = call.integer("end", to_the_end);
    return start == 0 && end == to_the_end ? all : slice(call, all, 0, start, end);
}

ValueId sliced(Call& call) {
    const ValueId starts = list_argument(call, "starts", 1);
    const ValueId steps =
        call.has_input(4) ? call.integer_input(4) : broadcast_to(call, index(call, 1), shape_of(call, starts));
    ValueIds inputs = {call.input(0), starts, list_argument(call, "ends", 2), steps};
    if (call.has("axes") || call.has_input(3)) inputs.push_back(list_argument(call, "axes", 3));
    return call.add(call.shared<Slice>(/*has_python_bounds=*/false), inputs);
}

void split_up(Call& call) {
    const auto parts = static_cast<std::int64_t>(call.output_count());
    ValueIds inputs = {call.input(0), index(call, call.integer("axis", 0))};
    if (call.has("split") || call.has_input(1)) inputs.push_back(list_argument(call, "split", 1));
    if (call.integer("num_outputs", parts) != parts) refuse("attribute num_outputs is not its {} outputs", parts);
    const ValueIds outputs = call.add(call.shared<Split>(parts, call.has("num_outputs")), inputs, call.output_count());
    for (std::size_t i = 0; i < outputs.size(); ++i) call.define(i, outputs[i]);
}

/// From a list with a number for each of `axes`, to one with a number for each axis of `data`.
ValueId for_every_axis(Call& call, ValueId numbers, ValueId axes, ValueId data) {
    return call.add(call.shared<ScatterUpdate>(ElementType::i64),
                    {list(call, Shape(call.rank(data))), axes, numbers, index(call, 0)});
}

ValueId pad(Call& call) {
    const auto mode = call.enumerator<PadMode>("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
    const ValueId data = call.input(0);
    const ValueId pads = reshape(call, cast(call, list_argument(call, "pads", 1), ElementType::i64), {2, -1});
    ValueIds inputs = {data};
    for (const int end : {0, 1}) {
        const ValueId sizes = gather(call, pads, index(call, end), 0);
        inputs.push_back(call.has_input(3) ? for_every_axis(call, sizes, call.integer_input(3), data) : sizes);
    }
    if (mode == PadMode::constant) {
        if (call.has("value")) inputs.push_back(number_like(call, data, call.real("value")));
        if (call.has_input(2) && call.value(call.input_like(2, data)).known_shape != Shape{0})
            inputs.push_back(call.input(2));
        return call.add(call.shared<Pad>(mode), inputs);
    }
    call.ignore("value");
    call.ignore_input(2);
    // What is cropped is not mirrored.
    const auto padded = [&](ValueId value, ScalarOp part) {
        return call.add(call.shared<Pad>(mode),
                        {value, apply(call, part, inputs[1], 0), apply(call, part, inputs[2], 0)});
    };
    return padded(padded(data, minimum), maximum);
}

ValueId centre_crop_pad(Call& call) {
    const ValueId data = call.input(0);
    const ValueId axes = call.has("axes") ? list(call, call.integers("axes")) : all_axes(call, data);
    const ValueId wanted = cast(call, call.integer_input(1), ElementType::i64);
    const ValueId growth =
        for_every_axis(call, apply(call, subtract, {wanted, gather(call, shape_of(call, data), axes, 0)}), axes, data);
    const ValueId before = apply(call, divide, growth, 2);
    return call.add(call.shared<Pad>(PadMode::constant), {data, before, apply(call, subtract, {growth, before})});
}

Rule blocks_rule(bool to_space) {
    return giving([to_space](Call& call) {
        const bool depth_first = call.choice("mode", {"DCR", "CRD"}) == "CRD";
        return call.add(call.shared<Blocks>(to_space, depth_first, call.integer("blocksize")), {call.input(0)});
    });
}

/// For each place of the last two axes, its column less its row.
ValueId diagonals(Call& call, ValueId matrices) {
    const ValueId rows = unsqueeze(call, count_up_to(call, size_of(call, matrices, -2)), {1});
    return apply(call, subtract, {count_up_to(call, size_of(call, matrices, -1)), rows});
}

ValueId triangle(Call& call) {
    const ValueId data = call.input(0);
    const ValueId first = call.has_input(1) ? reshape(call, call.typed_input(1, ElementType::i64), {}) : index(call, 0);
    const ValueId is_kept =
        apply(call, call.flag("upper", true) ? greater_equal : less_equal, {diagonals(call, data), first});
    return apply(call, select, {is_kept, data, number_like(call, data, 0)});
}

ValueId eye_like(Call& call) {
    const ValueId like = call.input(0);
    if (call.rank(like) != 2) refuse("its input has shape {}, and must be a matrix", shape_text(call.shape(like)));
    return cast(call, apply(call, equal, {diagonals(call, like), index(call, call.integer("k", 0))}),
                call.has("dtype") ? element_type(call.integer("dtype")) : call.type(like));
}

ValueId range(Call& call) {
    call.ignore("stash_type");  // Keel counts in f64
    const ValueId start = call.number_input(0);
    return call.add(call.shared<Range>(call.type(start)),
                    {start, call.input_like(1, start), call.input_like(2, start)});
}

ValueId tile(Call& call) {
    const ValueIds inputs = {call.input(0), call.integer_input(1)};
    const Value data = call.value(inputs[0]);
    const Value repeats = call.value(inputs[1]);
    if (data.known_shape && repeats.known_shape && !shapes_agree(repeats.shape(), {std::ssize(data.shape())}))
        refuse("repeats of shape {} do not fit shape {}", shape_text(repeats.shape()), shape_text(data.shape()));
    return call.add(call.shared<Tile>(), inputs);
}

ValueId joined_inputs(Call& call) {
    ValueIds parts = {call.input(0)};
    for (std::size_t i = 1; i < call.input_count(); ++i) parts.push_back(call.input_like(i, parts[0]));
    return concat(call, parts, call.integer("axis"));
}

}  // namespace

void add_movement_rules(Rules& rules) {
    rules["Constant"] = giving(constant);
    rules["ConstantOfShape"] = giving(constant_of_shape);
    rules["EyeLike"] = giving(eye_like);
    rules["Range"] = giving(range);
    rules["Shape"] = giving(sizes);
    rules["Size"] = giving(
        [](Call& call) { return reduce(call, Reduction::product, shape_of(call, call.packed_input(0)), {0}, false); });

    rules["Identity"] = giving([](Call& call) { return call.packed_input(0); });
    rules["Reshape"] = giving(
        [](Call& call) {
            return call.add(call.shared<Reshape>(!call.flag("allowzero", false)),
                            {call.input(0), call.integer_input(1)});
        },
        5);
    rules["Flatten"] =
        giving([](Call& call) { return call.add(call.shared<Flatten>(call.integer("axis", 1)), {call.input(0)}); });
    rules["Squeeze"] = giving([](Call& call) {
        ValueIds inputs = {call.input(0)};
        if (call.has("axes") || call.has_input(1)) inputs.push_back(list_argument(call, "axes", 1));
        return call.add(call.shared<Squeeze>(/*is_strict=*/true), inputs);
    });
    rules["Unsqueeze"] = giving(
        [](Call& call) { return call.add(call.shared<Unsqueeze>(), {call.input(0), list_argument(call, "axes", 1)}); });
    rules["Transpose"] = giving([](Call& call) { return transpose(call, call.input(0), call.integers("perm")); });
    rules["Expand"] = giving([](Call& call) {
        return call.add(call.shared<Broadcast>(BroadcastMode::bidirectional), {call.input(0), call.integer_input(1)});
    });
    rules["Tile"] = giving(tile, 6);
    rules["Concat"] = giving(joined_inputs, 4);
    rules["Slice"] = giving(sliced);
    rules["Split"] = {split_up, 2};
    rules["Pad"] = giving(pad, 2);
    rules["CenterCropPad"] = giving(centre_crop_pad);
    rules["DepthToSpace"] = blocks_rule(true);
    rules["SpaceToDepth"] = blocks_rule(false);
    rules["Trilu"] = giving(triangle);
}

}  // namespace keel::onnx
