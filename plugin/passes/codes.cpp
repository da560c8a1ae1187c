#include "passes/codes.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "ops/pooling/pooling.hpp"
#include "ops/quantised/quantisers.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

using enum ScalarOp;

constexpr std::int64_t all_codes = 256;
constexpr int longest_walk_to_codes = 32;
// In steps. A range that was stored in f32 misses its zero point by far less.
constexpr double zero_tolerance = 0x1p-10;

bool is_narrow_float(ElementType type) {
    return is_float(type) && type != ElementType::f64;
}

/// Rounds x, with the scale and the zero point, to one of `levels` codes, and adds `shift`.
OperationPtr to_levels(std::int64_t levels, std::int64_t shift) {
    Expression expression;
    const int quotient = expression.apply(divide, {expression.operand(0), expression.operand(1)});
    const int zero = expression.apply(convert, {expression.operand(2, ElementType::u8)});
    int code = expression.apply(round_even, {expression.apply(add, {quotient, zero})});
    if (levels < all_codes) {
        code = expression.apply(minimum, {code, expression.literal(static_cast<float>(levels - 1))});
        code = expression.apply(add, {expression.apply(relu, {code}), expression.literal(static_cast<float>(shift))});
    }
    expression.apply(convert, {code}, ElementType::u8);
    return std::make_shared<Elementwise>(expression);
}

}  // namespace

ValueId CodeFinder::add_constant(const Node& beside, const TensorRef& tensor) {
    return graph_.add_constant({.name = beside.name, .type = "Const"}, tensor);
}

/// Its output has the shape of that of `like`.
ValueId CodeFinder::add_node(Node like, OperationPtr operation, std::vector<ValueId> inputs, ElementType type) {
    const Value output = {type, graph_.values[like.outputs[0]].known_shape};
    like.operation = std::move(operation);
    like.inputs = std::move(inputs);
    like.outputs.clear();
    graph_.add(std::move(like), {output});
    return graph_.values.size() - 1;
}

/// One number, which does not raise the rank of the other value.
bool CodeFinder::is_single(ValueId value, ValueId beside) const {
    const std::optional<Shape>& shape = graph_.values[value].known_shape;
    return shape && *shape == Shape(shape->size(), 1) && shape->size() <= known_rank(graph_, beside);
}

std::optional<CodeFinder::Grid> CodeFinder::grid_of(const Node& node, std::size_t first_input, std::int64_t shift) {
    const TensorRef low = graph_.fold(node.inputs[first_input]);
    const TensorRef high = graph_.fold(node.inputs[first_input + 1]);
    const Shape shape = broadcast_shapes(low.view.sizes, high.view.sizes);
    const std::vector<float> lows = broadcast(low, shape).floats();
    const std::vector<float> highs = broadcast(high, shape).floats();
    const auto steps = static_cast<double>(node.as<FakeQuantise>()->levels - 1);
    const TensorRef scales = TensorRef::on_host(ElementType::f32, shape);
    const TensorRef zeros = TensorRef::on_host(ElementType::u8, shape);
    for (std::int64_t i = 0; i < std::ssize(lows); ++i) {
        const double step = (double{highs[i]} - lows[i]) / steps;
        const double zero = std::round(-lows[i] / step);
        if (step < 0 || !std::isnormal(static_cast<float>(step)) || std::fabs(zero + lows[i] / step) > zero_tolerance ||
            zero < 0 || zero > steps)
            return std::nullopt;
        store_float(ElementType::f32, scales.writable(), i, static_cast<float>(step));
        store_integer(ElementType::u8, zeros.writable(), i, static_cast<std::int64_t>(zero) + shift);
    }
    return Grid{add_constant(node, scales), add_constant(node, zeros)};
}

/// Weights are centred on code 128, since the kernels then need no zero point.
std::optional<Coded> CodeFinder::from_fake_quantise(const Node& node, bool is_centred) {
    const std::int64_t levels = node.as<FakeQuantise>()->levels;
    const auto is_constant = [&](ValueId limit) { return graph_.producer(limit).is_constant; };
    if (levels > all_codes || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant))
        return std::nullopt;
    const std::int64_t shift = is_centred ? all_codes / 2 - levels / 2 : 0;
    const auto input = grid_of(node, 1, 0);
    const auto output = input ? grid_of(node, 3, shift) : std::nullopt;
    if (!output) return std::nullopt;

    // One scale for both ways saves an epilogue an operand.
    const Value& scale = graph_.values[input->scale];
    const Value& other = graph_.values[output->scale];
    const bool is_same = scale.shape() == other.shape() && scale.tensor.floats() == other.tensor.floats();
    Node quantiser = node;
    for (std::size_t i = 1; i < node.inputs.size(); ++i) graph_.absorb_ancestors(quantiser, node.inputs[i]);
    const ValueId codes =
        add_node(quantiser, to_levels(levels, shift), {node.inputs[0], input->scale, input->zero}, ElementType::u8);
    return Coded{codes, is_same ? input->scale : output->scale, output->zero};
}

ValueId CodeFinder::before_cast(ValueId zero) const {
    const Node& cast = graph_.producer(zero);
    if (!applies(cast, convert) || graph_.values[zero].type != ElementType::u8) return zero;
    const Node& range = graph_.producer(cast.inputs[0]);
    return range.as<CodeRange>() != nullptr && range.outputs[1] == cast.inputs[0] ? cast.inputs[0] : zero;
}

std::optional<ValueId> CodeFinder::zero_of(const Node& node, ValueId subtracted, ValueId codes) {
    const ElementType type = graph_.values[codes].type;
    if (!is_single(subtracted, codes)) return std::nullopt;
    if (const auto zero = graph_.scalar(subtracted, known_rank(graph_, codes))) {
        const std::int64_t code = float_to_integer(type, *zero);
        if (static_cast<float>(code) != *zero) return std::nullopt;
        return add_constant(node, TensorRef::from_integers(type, {}, {code}));
    }
    const Node& cast = graph_.producer(subtracted);
    if (!applies(cast, convert) || graph_.values[cast.inputs[0]].type != type) return std::nullopt;
    return before_cast(cast.inputs[0]);
}

/// Convert -> [Subtract] -> Multiply.
std::optional<Coded> CodeFinder::from_arithmetic(const Node& node) {
    for (std::size_t side = 0; side < 2; ++side) {
        const ValueId scale = node.inputs[1 - side];
        const Node difference = graph_.producer(node.inputs[side]);
        const bool has_zero = applies(difference, subtract);
        const Node cast = has_zero ? graph_.producer(difference.inputs[0]) : difference;
        if (!applies(cast, convert) || !holds_codes(graph_.values[cast.inputs[0]].type) ||
            !is_single(scale, cast.inputs[0]))
            continue;
        const ValueId codes = cast.inputs[0];
        const auto zero = has_zero ? zero_of(node, difference.inputs[1], codes)
                                   : add_constant(node, TensorRef::on_host(graph_.values[codes].type, {}));
        if (!zero) continue;
        Node all = node;
        absorb(graph_, all, difference);
        absorb(graph_, all, cast);
        return Coded{codes, scale, *zero, all.origins};
    }
    return std::nullopt;
}

std::optional<Coded> CodeFinder::from_moved(const Node& node, int depth) {
    const auto* pool = node.as<Pool>();
    if (node.as<ViewOperation>() == nullptr && (pool == nullptr || !pool->picks_elements())) return std::nullopt;
    std::optional<Coded> coded = find(node.inputs[0], depth + 1);
    if (!coded || !is_single(coded->scale, node.outputs[0]) || !is_single(coded->zero, node.outputs[0]))
        return std::nullopt;
    if (pool != nullptr && !(graph_.scalar(coded->scale, known_rank(graph_, coded->codes)).value_or(0) > 0))
        return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = coded->codes;
    coded->codes = add_node(node, node.operation, inputs, graph_.values[coded->codes].type);
    return coded;
}

std::optional<Coded> CodeFinder::find(ValueId value, int depth) {
    if (found_.contains(value)) return found_[value];
    // A copy, since adding a node moves the others.
    const Node node = graph_.producer(value);
    const ElementType type = graph_.values[value].type;
    if (!node.operation || node.is_constant || node.outputs.size() != 1 || !is_narrow_float(type) ||
        depth > longest_walk_to_codes)
        return std::nullopt;
    std::optional<Coded> coded;
    if (node.as<FakeQuantise>() != nullptr) {
        const auto is_one_number = [&](ValueId limit) { return is_single(limit, node.inputs[0]); };
        if (std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_one_number))
            coded = from_fake_quantise(node, false);
    } else if (applies(node, multiply)) {
        coded = from_arithmetic(node);
    } else if (applies(node, convert)) {
        // Not making the cast of dequantised values to a half type is only wider.
        if (applies(graph_.producer(node.inputs[0]), multiply) || found_.contains(node.inputs[0]))
            coded = find(node.inputs[0], depth + 1);
        if (coded) append_unique(coded->origins, node.origins);
    } else {
        coded = from_moved(node, depth);
    }
    if (!coded) return std::nullopt;
    Node& producer = graph_.producer(value);
    producer.operation = dequantise(graph_.values[coded->codes].type, graph_.values[coded->zero].type, type);
    producer.inputs = {coded->codes, coded->scale, coded->zero};
    append_unique(producer.origins, coded->origins);
    return found_[value] = *coded;
}

Chain CodeFinder::chain_of(ValueId value) {
    Chain chain = read_chain(graph_, value);
    const Node node = graph_.producer(chain.codes);
    const auto coded = node.as<FakeQuantise>() != nullptr ? from_fake_quantise(node, true) : std::nullopt;
    if (!coded || graph_.fold(coded->codes).view.sizes != graph_.values[chain.codes].shape()) return chain;
    chain.codes = coded->codes;
    chain.scales = coded->scale;
    chain.zeros = coded->zero;
    return chain;
}

}  // namespace keel
