// Ranges, and the encodings of a position other than RoPE.
#include <cmath>

#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/concat/concat.hpp"

namespace keel::ggml {
namespace {

using enum ScalarOp;

void translate_arange(Builder& builder, const ggml_tensor* node) {
    const double start = real_parameter(node, 0);
    const double step = real_parameter(node, 2);
    const auto value_at = [&](std::int64_t i) { return static_cast<float>(start + step * static_cast<double>(i)); };
    const ValueId table = table_of(builder, element_count(shape_of(node)), value_at);
    // Models cast these to indices, and a half has no odd number above 2048.
    define_result(builder, node,
                  builder.compute({table}, [](Expression& terms) { terms.apply(same, {0}); }, Precision::f32));
}

/// A row is the cosines, the sines, and a zero if its length is odd.
void translate_timesteps(Builder& builder, const ggml_tensor* node) {
    const std::int64_t half = node->ne[0] / 2;
    if (half == 0) return define_filled(builder, node, 0);
    const double period = node->op_params[1];
    const ValueId frequencies = table_of(builder, half, [&](std::int64_t i) {
        return static_cast<float>(std::pow(period, -static_cast<double>(i) / static_cast<double>(half)));
    });
    const ValueId times = builder.alias(read_f32(builder, node->src[0]), {ElementType::f32, {node->ne[1], 1}, {1, 0}});
    std::vector<ValueId> halves;
    for (const ScalarOp wave : {cos, sin}) {
        halves.push_back(builder.compute(
            {times, frequencies}, [&](Expression& terms) { terms.apply(wave, {terms.apply(multiply, {0, 1})}); }));
    }
    const ValueId rows = builder.add(std::make_shared<Concat>(1), halves);
    define_result(builder, node, padded(builder, rows, {0, 0}, {0, node->ne[0] % 2}));
}

/// For each query and key, the table's row for the distance between them.
void translate_relative_rows(Builder& builder, const ggml_tensor* node) {
    const std::int64_t side = node->ne[1];
    const auto distance = [&](std::int64_t pair) { return pair / side - pair % side + side - 1; };
    define_copy(builder, node, rearranged(builder, builder.read(node->src[0]), 2, side * side, distance));
}

/// A row of scores is a square of keys. Source 1 has a bias for each of its columns, and source 2 for each of its rows.
void translate_relative_biases(Builder& builder, const ggml_tensor* node) {
    const std::int64_t side = node->src[1]->ne[0];
    const std::int64_t queries = node->ne[1] * node->ne[2];
    const auto read = [&](std::size_t source, const Shape& shape) {
        return std::vector{builder.reshaped(builder.read(node->src[source]), shape)};
    };
    define_result(builder, node,
                  sum_of_products(builder, {read(0, {queries, side, side}), read(1, {queries, 1, side}),
                                            read(2, {queries, side, 1})}));
}

bool accepts_timesteps(const ggml_tensor* node) {
    return has_only_floats(node) && node->op_params[1] > 0 && node->ne[0] == node->op_params[0] &&
           node->ne[1] == node->src[0]->ne[0];
}

bool accepts_relative_rows(const ggml_tensor* node) {
    return has_only_floats(node) && shape_of(node) == Shape{1, node->ne[1], node->ne[1], node->ne[0]} &&
           shape_of(node->src[0]) == Shape{1, 1, 2 * node->ne[1] - 1, node->ne[0]};
}

bool accepts_relative_biases(const ggml_tensor* node) {
    const Shape biases = shape_of(node->src[1]);
    return has_only_floats(node) && shape_of(node->src[2]) == biases &&
           shape_of(node->src[0]) == Shape{1, biases[0], biases[1] * biases[2], biases[3] * biases[3]} &&
           shape_of(node) == shape_of(node->src[0]);
}

}  // namespace

void add_position_rules(std::vector<Rule>& rules) {
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(ARANGE, 0, 3, holds_floats, translate_arange),
                                  KEEL_GGML_RULE(TIMESTEP_EMBEDDING, 1, 2, accepts_timesteps, translate_timesteps,
                                                 "a positive period"),
                                  KEEL_GGML_RULE(GET_REL_POS, 1, 0, accepts_relative_rows, translate_relative_rows),
                                  KEEL_GGML_RULE(ADD_REL_POS, 3, 1, accepts_relative_biases, translate_relative_biases),
                              });
}

}  // namespace keel::ggml
