// SOFT_MAX and FLASH_ATTN_EXT.
#include "frontends/ggml/rules.hpp"
#include "ops/attention/attention.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel::ggml {
namespace {

using Role = Attention::Role;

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
    builder.define(builder.add(std::make_shared<Softmax>(-1, params), values));
}

/// The rows of K and V that each batch attends to. Attention trusts them, so a gather checks each against the cache.
/// A negative one is padding that the mask hides, and reads the first row.
ValueId read_row_list(Builder& builder, const ggml_tensor* list, std::int64_t rows) {
    const ValueId given = builder.read(list, view_of(list).without_axis(0).without_axis(0));
    return builder.once({GGML_OP_FLASH_ATTN_EXT, static_cast<std::int64_t>(given), rows}, [&] {
        const ValueId places = builder.compute({given}, [](Expression& terms) {
            terms.apply(ScalarOp::maximum, {0, add_literal(terms, ElementType::i32, 0)}, ElementType::i32);
        });
        const ValueId numbers =
            builder.constant(TensorRef::from_integers(ElementType::i32, {rows, 1}, counting(rows).integers()));
        return builder.reshaped(builder.add(std::make_shared<TakeRows>(), {numbers, places}), builder.shape(places));
    });
}

/// How many keys a query has.
std::int64_t key_count(const ggml_tensor* node) {
    return node->src[5] != nullptr ? node->src[5]->ne[0] : node->src[1]->ne[1];
}

void translate_attention(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* queries = node->src[0];
    const ggml_tensor* keys = node->src[1];
    const auto attention = std::make_shared<Attention>();
    attention->params = {
        .scale = real_parameter(node, 0), .soft_cap = real_parameter(node, 2), .max_bias = real_parameter(node, 1)};
    attention->group = queries->ne[2] / keys->ne[2];

    std::vector<ValueId> inputs = {builder.read(queries), builder.read(keys), builder.read(node->src[2])};
    if (node->src[4] != nullptr) {
        inputs.push_back(read_sinks(builder, node->src[4]));
        attention->roles.push_back(Role::sinks);
    }
    if (node->src[5] != nullptr) {
        inputs.push_back(read_row_list(builder, node->src[5], keys->ne[1]));
        attention->roles.push_back(Role::row_list);
    }
    if (node->src[3] != nullptr) {
        inputs.push_back(
            read_mask(builder, node->src[3], {queries->ne[3], queries->ne[2], queries->ne[1], key_count(node)}));
        attention->roles.push_back(Role::mask);
        attention->mask = Expression::identity(ElementType::f32);
    }
    const ValueId heads = builder.add(attention, inputs);
    builder.define(builder.add(std::make_shared<Transpose>(), {heads, builder.integers({0, 2, 1, 3})}));
    // It takes no step, so the next product's step would list attention's name.
    builder.result.graph.nodes.back().origins.clear();
}

bool accepts_attention(const ggml_tensor* node) {
    const ggml_tensor* keys = node->src[1];
    const ggml_tensor* values = node->src[2];
    const ggml_tensor* list = node->src[5];
    if (list != nullptr && (list->type != GGML_TYPE_I32 || list->ne[1] != node->ne[3] || keys->ne[1] == 0 ||
                            keys->ne[3] != 1 || values->ne[3] != 1))
        return false;
    return holds_floats(node->src[0]) && is_float(type_of(keys)) && is_float(type_of(values)) &&
           keys->ne[2] == values->ne[2] && keys->ne[1] == values->ne[1] &&
           std::max(keys->ne[0], values->ne[0]) <= largest_head &&
           (node->src[3] == nullptr ||
            (node->src[3]->ne[0] == key_count(node) && node->src[3]->ne[1] >= node->src[0]->ne[1]));
}

}  // namespace

void add_attention_rules(std::vector<Rule>& rules) {
    // Attention's fifth parameter is a hint.
    rules.insert(rules.end(), {KEEL_GGML_RULE(SOFT_MAX, 3, 2, has_only_floats, translate_softmax),
                               KEEL_GGML_RULE(FLASH_ATTN_EXT, 6, 5, accepts_attention, translate_attention,
                                              "heads of up to 576, and as many of them in K as in V")});
}

}  // namespace keel::ggml
