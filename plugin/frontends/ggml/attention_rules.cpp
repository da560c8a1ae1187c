// SOFT_MAX and FLASH_ATTN_EXT.
#include "frontends/ggml/rules.hpp"
#include "ops/attention/attention.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using Role = Attention::Role;

Shape heads_with_queries_swapped() {
    return {0, 2, 1, 3};
}

/// It may have more rows than there are queries.
ValueId read_mask(Builder& builder, const ggml_tensor* mask, const Shape& scores) {
    return read_repeated(builder, mask, view_of(mask).sliced(2, 0, scores[2]), scores);
}

ValueId read_sinks(Builder& builder, const ggml_tensor* sinks) {
    return builder.read(sinks, view_of(sinks).permuted({0, 3, 1, 2}));
}

void translate_softmax(Builder& builder, const ggml_tensor* node) {
    const Shape shape = shape_of(node);
    const SoftmaxParams params = {.scale = real_parameter(node, 0),
                                  .has_mask = node->src[1] != nullptr,
                                  .has_sinks = node->src[2] != nullptr,
                                  .max_bias = real_parameter(node, 1)};
    std::vector<ValueId> values = {builder.read(node->src[0])};
    if (params.has_mask) values.push_back(read_mask(builder, node->src[1], shape));
    if (params.has_sinks) values.push_back(read_sinks(builder, node->src[2]));
    builder.define(builder.add(type_of(node), shape, values, [=](Lowering& lowering, Tensors inputs) {
        if (params.has_mask) inputs[1] = broadcast(inputs[1], shape);
        if (params.has_sinks) inputs.back() = broadcast(inputs.back(), {shape[0], shape[1], shape[2], 1});
        TensorRef result = lowering.allocate(ElementType::f32, shape);
        lowering.emit({.params = params}, inputs, result);
        return result;
    }));
}

/// Q is rotated as it is read, where it is all of a ROPE's result, cut into streams.
void take_in_rotation(Builder& builder, const ggml_tensor* queries, Attention& attention,
                      std::vector<ValueId>& inputs) {
    const auto rotation = rotation_behind(builder, queries);
    if (!rotation) return;
    const TensorView view = view_of(queries);
    const TensorView by_token = view.permuted(heads_with_queries_swapped());
    const Shape& sizes = by_token.sizes;
    if (!by_token.is_dense() || view.offset != 0 ||
        builder.shape(rotation->x) != Shape{1, sizes[0] * sizes[1], sizes[2], sizes[3]})
        return;
    const TensorView table = TensorView::dense(ElementType::f32, {sizes[0], 1, sizes[1], sizes[3]});
    inputs[0] = builder.alias(rotation->x, view);
    inputs.insert(inputs.end(), {builder.alias(rotation->cos, table), builder.alias(rotation->sin, table)});
    attention.roles.insert(attention.roles.end(), {Role::cos, Role::sin});
    attention.pairing = rotation->pairing;
}

void translate_attention(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* queries = node->src[0];
    const ggml_tensor* keys = node->src[1];
    const auto attention = std::make_shared<Attention>();
    attention->params = {
        .scale = real_parameter(node, 0), .soft_cap = real_parameter(node, 2), .max_bias = real_parameter(node, 1)};
    attention->group = queries->ne[2] / keys->ne[2];
    attention->output_order = heads_with_queries_swapped();

    std::vector<ValueId> inputs = {builder.read(queries), builder.read(keys), builder.read(node->src[2])};
    take_in_rotation(builder, queries, *attention, inputs);
    if (node->src[4] != nullptr) {
        inputs.push_back(read_sinks(builder, node->src[4]));
        attention->roles.push_back(Role::sinks);
    }
    if (node->src[3] != nullptr) {
        inputs.push_back(
            read_mask(builder, node->src[3], {queries->ne[3], queries->ne[2], queries->ne[1], keys->ne[1]}));
        attention->roles.push_back(Role::mask);
        attention->mask = Expression::identity(ElementType::f32);
    }
    builder.define(builder.add(ElementType::f32, shape_of(node), {builder.add(attention, inputs)},
                               [](Lowering&, const Tensors& heads) {
                                   return heads[0].viewed(heads[0].view.permuted(heads_with_queries_swapped()));
                               }));
}

bool accepts_attention(const ggml_tensor* node) {
    const ggml_tensor* keys = node->src[1];
    const ggml_tensor* values = node->src[2];
    return holds_floats(node->src[0]) && is_float(type_of(keys)) && is_float(type_of(values)) &&
           keys->ne[2] == values->ne[2] && keys->ne[1] == values->ne[1] &&
           std::max(keys->ne[0], values->ne[0]) <= largest_head &&
           (node->src[3] == nullptr ||
            (node->src[3]->ne[0] == keys->ne[1] && node->src[3]->ne[1] >= node->src[0]->ne[1]));
}

}  // namespace

void add_attention_rules(std::vector<Rule>& rules) {
    // Attention's fifth parameter is a hint, and its sixth source a list of rows, which Keel does not take.
    rules.insert(rules.end(), {KEEL_GGML_RULE(SOFT_MAX, 3, 2, has_only_floats, translate_softmax),
                               KEEL_GGML_RULE(FLASH_ATTN_EXT, 5, 5, accepts_attention, translate_attention)});
}

}  // namespace keel::ggml
