// Copies, conversions, and the reading and writing of rows by index.
#include <algorithm>

#include "base/elements.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/concat/concat.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel::ggml {
namespace {

bool can_write(const ggml_tensor* source, const ggml_tensor* target) {
    const ElementType type = type_of(target);
    if (source->type == target->type) return true;
    if (is_weight_only(type)) return is_float(type_of(source)) && is_writable(type);
    return is_float(type) || !is_weight_only(type_of(source));
}

void translate_copy(Builder& builder, const ggml_tensor* node) {
    define_copy(builder, node, builder.read(node->src[0]));
}

void translate_concat(Builder& builder, const ggml_tensor* node) {
    // A recurrent layer transposes its tokens to put them after the last few, and its convolution transposes them back.
    // So the result keeps the order in which they lie.
    const bool is_transposed =
        node->op_params[0] == 0 && holds_floats(node) && node->src[1]->nb[0] > node->src[1]->nb[1];
    std::vector<ValueId> parts;
    for (const ggml_tensor* part : {node->src[0], node->src[1]}) {
        const TensorView view = is_transposed ? view_of(part).with_last_axes_swapped() : as_stored(view_of(part));
        if (element_count(shape_of(part)) != 0) parts.push_back(builder.read(part, view));
    }
    const ValueId whole = builder.add(std::make_shared<Concat>(is_transposed ? 2 : 3 - node->op_params[0]), parts);
    builder.define(is_transposed ? builder.add(std::make_shared<Transpose>(), {whole, builder.integers({0, 1, 3, 2})})
                                 : whole);
}

void translate_get_rows(Builder& builder, const ggml_tensor* node) {
    // As unsigned, a negative index is outside the table, and does not count from its end.
    TensorView view = view_of(node->src[1]).without_axis(0);
    view.type = ElementType::u32;
    const ValueId indices = builder.read(node->src[1], view);
    if (const auto table = builder.packed(node->src[0]))
        return builder.define(builder.add(std::make_shared<Embedding>(table, ElementType::f32), {indices}));
    builder.define(builder.add(std::make_shared<TakeRows>(), {builder.read(node->src[0]), indices}));
}

void translate_set_rows(Builder& builder, const ggml_tensor* node) {
    const ValueId indices = read_repeated(builder, node->src[1], view_of(node->src[1]).without_axis(0),
                                          sizes_between(shape_of(node->src[0]), 0, 3));
    builder.store(node, std::make_shared<StoreRows>(view_of(node)), {builder.read(node->src[0]), indices});
}

}  // namespace

bool is_writable(ElementType type) {
    return is_float(type) && (!is_block(type) || block_format(type).is_direct());
}

void define_copy(Builder& builder, const ggml_tensor* node, ValueId source) {
    const ElementType from = builder.type(source);
    const ElementType to = type_of(node);
    if (node->view_src != nullptr) return builder.store(node, std::make_shared<Store>(view_of(node)), {source});
    if (is_weight_only(from) || is_weight_only(to))
        return builder.define(builder.add(std::make_shared<Copy>(to, shape_of(node)), {source}));
    builder.define(builder.add(std::make_shared<Elementwise>(conversion(from, to)), {source}));
}

ValueId read_repeated(Builder& builder, const ggml_tensor* tensor, const TensorView& view, const Shape& shape) {
    if (broadcasts_to(view.sizes, shape)) return builder.read(tensor, view);
    return builder.add(std::make_shared<Copy>(view.type, shape), {builder.read(tensor, repeated(view, shape))});
}

void add_movement_rules(std::vector<Rule>& rules) {
    const auto accepts_copy = [](const ggml_tensor* node) { return can_write(node->src[0], node); };
    const auto accepts_get_rows = [](const ggml_tensor* node) {
        return node->src[1]->type == GGML_TYPE_I32 &&
               (is_float(type_of(node->src[0])) || node->src[0]->type == node->type);
    };
    const auto accepts_set_rows = [](const ggml_tensor* node) {
        return holds_floats(node->src[0]) && is_float(type_of(node)) && can_write(node->src[0], node);
    };
    constexpr std::string_view copies = "any copy that needs no search for a block's scales or codes";
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(CPY, 2, 0, accepts_copy, translate_copy, copies),
                                  KEEL_GGML_RULE(CONT, 1, 0, accepts_copy, translate_copy),
                                  KEEL_GGML_RULE(DUP, 1, 0, accepts_copy, translate_copy),
                                  KEEL_GGML_RULE(CONCAT, 2, 1, accepts_copy, translate_concat),
                                  KEEL_GGML_RULE(GET_ROWS, 2, 0, accepts_get_rows, translate_get_rows),
                                  KEEL_GGML_RULE(SET_ROWS, 3, 0, accepts_set_rows, translate_set_rows, copies),
                              });
}

}  // namespace keel::ggml
