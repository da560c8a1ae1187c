// Ops that the host applies in place to state, masks, gradients and weights. It cannot move such a tensor to another
// backend, and aborts if Keel holds the tensor and declines the op.
#include <algorithm>

#include "base/elements.hpp"
#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using enum ScalarOp;

/// The source gives only the shape, and may never have been written.
void translate_fill(Builder& builder, const ggml_tensor* node) {
    define_filled(builder, node, real_parameter(node, 0));
}

/// Where SET and ACC put their second source. The parameters are three strides and an offset, in bytes.
TensorView target_of(const ggml_tensor* node) {
    const auto counted = [&](std::size_t parameter) {
        return node->op_params[parameter] / static_cast<std::int64_t>(bytes_for(type_of(node), 1));
    };
    return {type_of(node),
            shape_of(node->src[1]),
            {counted(2), counted(1), counted(0), 1},
            view_of(node).offset + counted(3)};
}

bool accepts_window(const ggml_tensor* node) {
    if (node->src[1]->type != node->type || is_weight_only(type_of(node)) || !view_of(node).is_dense()) return false;
    const auto is_aligned = [&](int bytes) {
        return bytes >= 0 && static_cast<std::size_t>(bytes) % bytes_for(type_of(node), 1) == 0;
    };
    return std::ranges::all_of(std::span(node->op_params).first(4), is_aligned) &&
           reach_of(target_of(node)).second <= reach_of(view_of(node)).second;
}

void translate_window(Builder& builder, const ggml_tensor* node) {
    if (node->view_src == nullptr)
        builder.define(
            builder.add(std::make_shared<Copy>(type_of(node), shape_of(node)), {builder.read(node->src[0])}));
    const TensorView window = target_of(node);
    ValueId value = builder.read(node->src[1]);
    if (node->op == GGML_OP_ACC)
        value =
            builder.compute({builder.read(node, window), value}, [](Expression& terms) { terms.apply(add, {0, 1}); });
    builder.store(node, std::make_shared<Store>(window), {value});
}

/// An optimiser's settings are the elements of a tensor.
ValueId read_setting(Builder& builder, const ggml_tensor* settings, std::int64_t index) {
    return builder.read(settings, {ElementType::f32, {1}, {1}, view_of(settings).offset + index});
}

/// weights * (1 - rate * decay) - rate * direction
void descend(Builder& builder, const ggml_tensor* node, ValueId direction, ValueId rate, ValueId decay) {
    builder.define(builder.compute({builder.read(node->src[0]), direction, rate, decay}, [](Expression& terms) {
        const int share = terms.apply(subtract, {terms.literal(1), terms.apply(multiply, {2, 3})});
        terms.apply(subtract, {terms.apply(multiply, {0, share}), terms.apply(multiply, {2, 1})});
    }));
}

void translate_sgd(Builder& builder, const ggml_tensor* node) {
    const ValueId rate = read_setting(builder, node->src[2], 0);
    descend(builder, node, builder.read(node->src[1]), rate, read_setting(builder, node->src[2], 1));
}

/// It also updates its sources 2 and 3, the running means of the gradient and of its square.
void translate_adamw(Builder& builder, const ggml_tensor* node) {
    enum Setting { rate, beta1, beta2, epsilon, decay, correction1, correction2 };
    const auto setting = [&](Setting index) { return read_setting(builder, node->src[4], index); };
    const auto update = [&](const ggml_tensor* mean, Setting beta, bool squares) {
        const ValueId updated =
            builder.compute({builder.read(mean), builder.read(node->src[1]), setting(beta)}, [&](Expression& terms) {
                const int sample = squares ? terms.apply(multiply, {1, 1}) : 1;
                const int added = terms.apply(multiply, {sample, terms.apply(subtract, {terms.literal(1), 2})});
                terms.apply(add, {terms.apply(multiply, {0, 2}), added});
            });
        builder.store(mean, std::make_shared<Store>(view_of(mean)), {updated});
        return updated;
    };
    const std::vector<ValueId> inputs = {update(node->src[2], beta1, false), update(node->src[3], beta2, true),
                                         setting(correction1), setting(correction2), setting(epsilon)};
    const ValueId direction = builder.compute(inputs, [](Expression& terms) {
        const int spread = terms.apply(add, {terms.apply(sqrt, {terms.apply(multiply, {1, 3})}), 4});
        terms.apply(divide, {terms.apply(multiply, {0, 2}), spread});
    });
    const ValueId rate_value = setting(rate);
    descend(builder, node, direction, rate_value, setting(decay));
}

}  // namespace

void add_update_rules(std::vector<Rule>& rules) {
    const auto accepts_sum = [](const ggml_tensor* node) { return holds_floats(node) && accepts_window(node); };
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(FILL, 1, 1, holds_floats, translate_fill),
                                  KEEL_GGML_RULE(SET, 2, 5, accepts_window, translate_window),
                                  KEEL_GGML_RULE(ACC, 2, 5, accepts_sum, translate_window),
                                  KEEL_GGML_RULE(OPT_STEP_SGD, 3, 0, has_only_floats, translate_sgd),
                                  KEEL_GGML_RULE(OPT_STEP_ADAMW, 5, 0, has_only_floats, translate_adamw),
                              });
}

}  // namespace keel::ggml
