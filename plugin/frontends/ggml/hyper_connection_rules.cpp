// Hyper-connections: a token has several residual streams, which a layer reads from and adds to with weights.
#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/kernel_operation.hpp"

namespace keel::ggml {
namespace {

using enum ScalarOp;

/// Without the outermost axis, which these ops do not use.
TensorView by_token(const ggml_tensor* tensor) {
    return view_of(tensor).without_axis(0);
}

/// A layer's input: the weighted sum of the streams [tokens, streams, width]. With a gate, each element has a weight.
void translate_input(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* streams = node->src[0];
    const ggml_tensor* weights = node->src[1];
    std::vector<std::vector<ValueId>> products;
    for (std::int64_t i = 0; i < streams->ne[1]; ++i) {
        const auto read = [&](const ggml_tensor* tensor, const TensorView& view) {
            return builder.read(tensor, view.sliced(1, i, 1));
        };
        const auto gate = [&] {
            const auto make = [](Expression& terms) { terms.apply(sigmoid, {0}); };
            return builder.compute({read(weights, by_token(weights))}, make, Precision::f32);
        };
        products.push_back(
            {read(streams, by_token(streams)),
             node->op_params[1] != 0 ? gate() : read(weights, by_token(weights).without_axis(0).with_new_axis(2))});
    }
    ValueId sum = sum_of_products(builder, products);
    if (const float scale = real_parameter(node, 0); scale != 1)
        sum = builder.compute({sum}, [&](Expression& terms) { terms.apply(multiply, {0, terms.literal(scale)}); });
    define_result(builder, node, sum);
}

/// Each new stream is a share of the layer's output, plus the old streams mixed by source 3 [tokens, old, new].
/// Without that source, it is plus its own old one.
void translate_output(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* streams = node->src[1];
    const ggml_tensor* mixing = node->src[3];
    std::vector<std::vector<ValueId>> products = {
        {builder.read(node->src[0], by_token(node->src[0]).without_axis(0).with_new_axis(1)),
         builder.read(node->src[2], by_token(node->src[2]).without_axis(0).with_new_axis(2))}};
    if (mixing == nullptr) products.push_back({builder.read(streams, by_token(streams))});
    for (std::int64_t i = 0; mixing != nullptr && i < streams->ne[1]; ++i) {
        products.push_back({builder.read(streams, by_token(streams).sliced(1, i, 1)),
                            builder.read(mixing, by_token(mixing).sliced(1, i, 1).with_last_axes_swapped())});
    }
    define_result(builder, node, sum_of_products(builder, products));
}

/// The mixing matrices. A row of source 0, and the bias in source 2, has the logits of the input's weights, of the
/// output's, and then of the matrix. Source 1 has a scale for each of the three.
void translate_mixing(Builder& builder, const ggml_tensor* node) {
    const std::int64_t side = node->ne[0];
    const auto matrix_in = [&](const ggml_tensor* tensor) {
        const TensorView rows = by_token(tensor).without_axis(0);
        const std::int64_t step = rows.strides[1];
        return builder.read(tensor, {rows.type,
                                     {rows.sizes[0], side, side},
                                     {rows.strides[0], side * step, step},
                                     rows.offset + 2 * side * step});
    };
    const std::vector<ValueId> inputs = {matrix_in(node->src[0]),
                                         builder.read(node->src[1], by_token(node->src[1]).sliced(2, 2, 1)),
                                         matrix_in(node->src[2])};
    const auto make = [](Expression& terms) { terms.apply(add, {terms.apply(multiply, {0, 1}), 2}); };
    const ValueId logits = builder.compute(inputs, make, Precision::f32);
    define_result(builder, node,
                  builder.add(operation_for(SinkhornParams{real_parameter(node, 0), node->op_params[1]}), {logits}));
}

bool accepts_input(const ggml_tensor* node) {
    const Shape streams = shape_of(node->src[0]);
    return has_only_floats(node) && streams[2] > 0 &&
           shape_of(node->src[1]) == (node->op_params[1] != 0 ? streams : Shape{1, 1, streams[1], streams[2]});
}

bool accepts_output(const ggml_tensor* node) {
    const Shape streams = shape_of(node->src[1]);
    return has_only_floats(node) &&
           (node->src[3] == nullptr || shape_of(node->src[3]) == Shape{1, streams[1], streams[2], streams[2]});
}

bool accepts_mixing(const ggml_tensor* node) {
    const std::int64_t side = node->ne[0];
    const std::int64_t logits = side * (side + 2);
    return has_only_floats(node) && side <= largest_sinkhorn_side && node->op_params[1] > 0 &&
           node->src[0]->ne[0] == logits && node->src[1]->ne[0] >= 3 && node->src[2]->ne[0] == logits;
}

}  // namespace

void add_hyper_connection_rules(std::vector<Rule>& rules) {
    rules.insert(rules.end(),
                 {
                     KEEL_GGML_RULE(DSV4_HC_PRE, 2, 2, accepts_input, translate_input),
                     KEEL_GGML_RULE(DSV4_HC_POST, 4, 0, accepts_output, translate_output),
                     KEEL_GGML_RULE(DSV4_HC_COMB, 3, 2, accepts_mixing, translate_mixing, "at most 8 streams"),
                 });
}

}  // namespace keel::ggml
