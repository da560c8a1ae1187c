// Ops that go from indices to elements, or from elements to indices.
#include "base/elements.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/gather/indexing.hpp"
#include "ops/ranking/top_k.hpp"
#include "ops/scatter/scatter.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
using enum ElementType;

ScatterReduction scatter_reduction(Call& call, bool takes_mean) {
    using enum ScatterReduction;
    std::vector<std::string> names = {"none", "add", "mul", "min", "max"};
    if (takes_mean) names.emplace_back("mean");
    return std::array{none, sum, prod, min, max, mean}.at(call.enumerator<std::size_t>("reduction", names));
}

ValueId scatter_elements(Call& call, ScatterReduction reduction, ValueIds inputs, std::int64_t axis) {
    const auto operation = call.shared<ScatterElementsUpdate>(reduction, call.type(inputs[0]), true);
    inputs.push_back(index(call, axis));
    return call.add(operation, inputs);
}

ValueIds scatter_inputs(Call& call) {
    return {call.input(0), call.integer_input(1), call.input_like(2, call.input(0))};
}

/// Each row of the batch writes a run of positions into its cache.
ValueId tensor_scatter(Call& call) {
    const ValueId cache = call.input(0);
    const ValueId update = call.input_like(1, cache);
    const std::size_t rank = call.rank(cache);
    const auto axis = static_cast<std::int64_t>(normalise_axis(call.integer("axis", -2), rank));
    if (axis == 0) refuse("attribute axis names the batch");
    const auto lying_along = [&](ValueId vector, std::int64_t along) {
        Shape pattern(rank, 1);
        pattern[along] = -1;
        return reshape(call, vector, pattern);
    };
    ValueId places = lying_along(count_up_to(call, size_of(call, update, axis)), axis);
    if (call.has_input(2)) places = apply(call, add, {places, lying_along(call.typed_input(2, i64), 0)});
    if (call.choice("mode", {"linear", "circular"}) == "circular")
        places = apply(call, floor_mod, {places, size_of(call, cache, axis)});
    return scatter_elements(call, ScatterReduction::none,
                            {cache, broadcast_to(call, places, shape_of(call, update)), update}, axis);
}

ValueId one_hot(Call& call) {
    const ValueId values = call.input(2);
    return call.add(call.shared<OneHot>(call.integer("axis", -1), true),
                    {cast(call, call.number_input(0), i64), cast(call, call.number_input(1), i64),
                     gather(call, values, index(call, 1), 0), gather(call, values, index(call, 0), 0)});
}

void top_k(Call& call) {
    call.ignore("sorted");  // they always are
    const TopKAttributes params{
        .axis = call.integer("axis", -1), .smallest_first = !call.flag("largest", true), .index_type = i64};
    const ValueId count = call.has("k") ? index(call, call.integer("k")) : call.integer_input(1);
    const ValueIds outputs = call.add(std::make_shared<TopK>(params), {call.number_input(0), count}, 2);
    call.define(0, outputs[0]);
    call.define(1, outputs[1]);
}

Rule extreme_rule(bool smallest) {
    return giving([smallest](Call& call) {
        const ValueId x = call.number_input(0);
        const std::int64_t axis = call.integer("axis", 0);
        const bool takes_last = call.flag("select_last_index", false);
        ValueId place =
            index_of_extreme(call, takes_last ? slice(call, x, axis, -1, -to_the_end, -1) : x, axis, smallest);
        if (takes_last) place = apply(call, subtract, {apply(call, subtract, size_of(call, x, axis), 1), place});
        return call.flag("keepdims", true) ? place : squeeze(call, place, {axis});
    });
}

ValueId compress(Call& call) {
    const ValueId places = squeeze(call, call.add(call.shared<NonZero>(i64), {call.boolean_input(1)}), {0});
    return call.has("axis") ? gather(call, call.input(0), places, call.integer("axis"))
                            : gather(call, reshape(call, call.input(0), {-1}), places, 0);
}

}  // namespace

ValueId index_of_extreme(Call& call, ValueId value, std::int64_t axis, bool smallest) {
    const TopKAttributes params{.axis = axis, .smallest_first = smallest, .index_type = i64, .gives_values = false};
    return call.add(std::make_shared<TopK>(params), {value, index(call, 1)});
}

void add_indexing_rules(Rules& rules) {
    rules["Gather"] =
        giving([](Call& call) { return gather(call, call.input(0), call.integer_input(1), call.integer("axis", 0)); });
    rules["GatherElements"] = giving([](Call& call) {
        return call.add(call.shared<GatherElements>(call.integer("axis", 0)), {call.input(0), call.integer_input(1)});
    });
    rules["GatherND"] = giving([](Call& call) {
        return call.add(call.shared<GatherNd>(call.integer("batch_dims", 0), false),
                        {call.input(0), call.integer_input(1)});
    });
    rules["Scatter"] = rules["ScatterElements"] = giving([](Call& call) {
        return scatter_elements(call, scatter_reduction(call, true), scatter_inputs(call), call.integer("axis", 0));
    });
    rules["ScatterND"] = giving([](Call& call) {
        return call.add(call.shared<ScatterNdUpdate>(scatter_reduction(call, false), call.type(call.input(0))),
                        scatter_inputs(call));
    });
    rules["TensorScatter"] = giving(tensor_scatter);
    rules["OneHot"] = giving(one_hot);
    rules["TopK"] = {top_k};
    rules["ArgMax"] = extreme_rule(false);
    rules["ArgMin"] = extreme_rule(true);
    rules["NonZero"] = giving([](Call& call) { return call.add(call.shared<NonZero>(i64), {call.input(0)}); });
    rules["Compress"] = giving(compress);
}

}  // namespace keel::onnx
