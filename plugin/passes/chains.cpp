#include "passes/chains.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "ops/gather/gather.hpp"
#include "ops/view/views.hpp"
#include "passes/patterns.hpp"

namespace keel {
namespace {

// What lies behind this many casts and views is computed, once, and not walked again for each reader.
constexpr int longest_walk = 32;

/// A Convert that rounds is part of the model's arithmetic, and has to be computed.
bool widens(const Graph& graph, const Node& node) {
    if (!applies(node, ScalarOp::convert)) return false;
    const ElementType from = graph.values[node.inputs[0]].type;
    const ElementType to = graph.values[node.outputs[0]].type;
    return is_float(to) && (from == to || bit_width(to) > bit_width(from));
}

ValueId before_converts(const Graph& graph, ValueId value) {
    for (int step = 0; step < longest_walk && widens(graph, graph.producer(value)); ++step)
        value = graph.producer(value).inputs[0];
    return value;
}

std::int64_t count_of(const Graph& graph, ValueId value) {
    return element_count(graph.values[value].shape());
}

bool is_float_op(const Graph& graph, const Node& node, ScalarOp op) {
    return applies(node, op) && is_float(graph.values[node.inputs[0]].type);
}

bool is_view(const Node& node) {
    const auto* view = node.as<ViewOperation>();
    return view != nullptr &&
           (view->takes_parts() || node.as<Reshaping>() != nullptr || node.as<Transpose>() != nullptr);
}

/// With `any_casts`, it also goes through the cast of decompressed weights to the model's half type. Not making that
/// cast is only wider.
Chain read_views(const Graph& graph, ValueId value, bool any_casts) {
    Chain chain;
    for (int step = 0; step < longest_walk; ++step, value = graph.producer(value).inputs[0]) {
        const Node& node = graph.producer(value);
        if (is_view(node)) {
            chain.views.push_back(value);
        } else if (!widens(graph, node) &&
                   !(any_casts && is_float_op(graph, node, ScalarOp::convert) && is_float(graph.values[value].type))) {
            break;
        }
    }
    chain.codes = value;
    return chain;
}

/// Such a product rounds nothing, so it can join the scales.
std::optional<WithScalar> power_of_two(Graph& graph, ValueId value) {
    const auto product = match_with_scalar(graph, graph.producer(value), ScalarOp::multiply);
    int exponent = 0;
    return product && is_float(graph.values[value].type) && std::frexp(product->scalar, &exponent) == 0.5F
               ? product
               : std::nullopt;
}

void read_scales(Graph& graph, Chain& chain) {
    if (!is_float_op(graph, graph.producer(chain.codes), ScalarOp::multiply)) return;
    const auto outer = power_of_two(graph, chain.codes);
    if (outer && is_float_op(graph, graph.producer(outer->tensor), ScalarOp::multiply)) {
        chain.codes = outer->tensor;
        chain.factor = outer->scalar;
    }
    const Node& product = graph.producer(chain.codes);
    const std::size_t side = count_of(graph, product.inputs[0]) >= count_of(graph, product.inputs[1]) ? 0 : 1;
    chain.scales = before_converts(graph, product.inputs[1 - side]);
    chain.codes = before_converts(graph, product.inputs[side]);
    if (const auto inner = power_of_two(graph, chain.codes); inner && chain.factor == 1) {
        chain.factor = inner->scalar;
        chain.codes = before_converts(graph, inner->tensor);
    }
}

void read_codebook(const Graph& graph, Chain& chain) {
    const Node& gather = graph.producer(chain.codes);
    if (gather.as<Gather>() == nullptr || chain.zeros || known_rank(graph, gather.inputs[0]) != 1 ||
        !is_float(graph.values[gather.inputs[0]].type))
        return;
    ValueId indices = gather.inputs[1];
    if (const Node& cast = graph.producer(indices);
        applies(cast, ScalarOp::convert) &&
        bit_width(graph.values[indices].type) > bit_width(graph.values[cast.inputs[0]].type))
        indices = cast.inputs[0];
    const ElementType type = graph.values[indices].type;
    if (!is_integer(type) || is_signed_integer(type) || bit_width(type) > 8) return;
    chain.codebook = gather.inputs[0];
    chain.codes = indices;
}

}  // namespace

Chain read_chain(Graph& graph, ValueId value) {
    Chain chain = read_views(graph, value, true);
    const Shape& decompressed = graph.values[chain.codes].shape();
    read_scales(graph, chain);
    if (const Node& difference = graph.producer(chain.codes); is_float_op(graph, difference, ScalarOp::subtract)) {
        chain.zeros = difference.inputs[1];
        chain.codes = difference.inputs[0];
    }
    const bool codes_are_broadcast = graph.values[chain.codes].shape() != decompressed;
    const Chain stored = read_views(graph, chain.codes, false);
    chain.codes = stored.codes;
    chain.views_of_codes = stored.views;
    read_codebook(graph, chain);
    return bit_width(graph.values[chain.codes].type) <= 8 && !codes_are_broadcast ? chain
                                                                                  : read_views(graph, value, false);
}

std::optional<TensorView> follow_view(const Graph& graph, ValueId result, const TensorView& source) {
    const Node& node = graph.producer(result);
    if (node.as<Reshaping>() != nullptr) return source.reshaped(graph.values[result].shape());
    Values inputs = gather_inputs(node, graph.values);
    inputs[0].tensor = {.view = source};
    Values outputs(node.outputs.size());
    HostLowering host;
    node.operation->lower(host, inputs, outputs);
    return outputs[std::ranges::find(node.outputs, result) - node.outputs.begin()].tensor.view;
}

}  // namespace keel
