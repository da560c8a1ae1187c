// Norms, sums and rankings along a row.
#include "frontends/ggml/compose.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/concat/concat.hpp"
#include "ops/norm/norm.hpp"
#include "ops/ranking/top_k.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/scan/cum_sum.hpp"

namespace keel::ggml {
namespace {

template <bool SubtractMean>
void translate_norm(Builder& builder, const ggml_tensor* node) {
    const NormParams params = {.epsilon = real_parameter(node, 0), .subtract_mean = SubtractMean};
    builder.define(builder.add(std::make_shared<Norm>(params), {builder.read(node->src[0])}));
}

/// A group is a run of channels. Where the groups do not divide them, the last has fewer.
void translate_group_norm(Builder& builder, const ggml_tensor* node) {
    const std::int64_t plane = node->ne[0] * node->ne[1];
    const std::int64_t image = plane * node->ne[2];
    const std::int64_t group = plane * ceil_div(node->ne[2], node->op_params[0]);
    const ValueId source = read_f32(builder, node->src[0]);
    const auto normalised = [&](std::int64_t first, std::int64_t groups, std::int64_t length) {
        const TensorView rows = {ElementType::f32, {node->ne[3], groups, length}, {image, length, 1}, first};
        const ValueId value = builder.add(std::make_shared<Norm>(NormParams{.epsilon = real_parameter(node, 1)}),
                                          {builder.alias(source, rows)});
        return builder.reshaped(value, {node->ne[3], groups * length});
    };
    ValueId value = normalised(0, image / group, group);
    if (const std::int64_t rest = image % group; rest != 0)
        value = builder.add(std::make_shared<Concat>(1), {value, normalised(image - rest, 1, rest)});
    define_result(builder, node, value);
}

/// Epsilon is the least length that a row is divided by.
void translate_l2_norm(Builder& builder, const ggml_tensor* node) {
    const ValueId rows = read_f32(builder, node->src[0]);
    const ValueId lengths =
        builder.add(std::make_shared<Reduce>(Reduction::l2, true), {rows, builder.integers({3})}, Precision::f32);
    define_result(builder, node, builder.compute({rows, lengths}, [&](Expression& terms) {
        const int divisor = terms.apply(ScalarOp::maximum, {1, terms.literal(real_parameter(node, 0))});
        terms.apply(ScalarOp::divide, {0, divisor});
    }));
}

ValueId total_of(Builder& builder, ValueId value) {
    return builder.add(std::make_shared<Reduce>(Reduction::sum, true), {value, builder.integers({0, 1, 2, 3})});
}

void translate_sum(Builder& builder, const ggml_tensor* node) {
    define_result(builder, node, total_of(builder, read_f32(builder, node->src[0])));
}

void translate_count_equal(Builder& builder, const ggml_tensor* node) {
    const ValueId matches =
        builder.compute({builder.read(node->src[0]), builder.read(node->src[1])}, [](Expression& terms) {
            terms.apply(ScalarOp::convert, {terms.apply(ScalarOp::equal, {0, 1}, ElementType::boolean)},
                        ElementType::i64);
        });
    define_result(builder, node, total_of(builder, matches));
}

template <Reduction Kind>
void translate_reduction(Builder& builder, const ggml_tensor* node) {
    builder.define(
        builder.add(std::make_shared<Reduce>(Kind, true), {builder.read(node->src[0]), builder.integers({3})}));
}

void translate_cumsum(Builder& builder, const ggml_tensor* node) {
    builder.define(
        builder.add(std::make_shared<CumSum>(false, false), {builder.read(node->src[0]), builder.integers({3})}));
}

void translate_ranking(Builder& builder, const ggml_tensor* node) {
    const TopKAttributes params = {
        .axis = 3,
        .smallest_first = node->op == GGML_OP_ARGSORT && node->op_params[0] == GGML_SORT_ORDER_ASC,
        .index_type = ElementType::i32,
        .gives_values = false};
    const ValueId count = builder.integers({node->op == GGML_OP_ARGMAX ? 1 : node->ne[0]});
    builder.define(builder.add(std::make_shared<TopK>(params), {builder.read(node->src[0]), count}));
}

}  // namespace

void add_row_rules(std::vector<Rule>& rules) {
    const auto accepts_ranking = [](const ggml_tensor* node) {
        return holds_floats(node->src[0]) && node->src[0]->ne[0] > 0;
    };
    const auto accepts_groups = [](const ggml_tensor* node) {
        return has_only_floats(node) && node->op_params[0] > 0 && shape_of(node) == shape_of(node->src[0]);
    };
    const auto accepts_count = [](const ggml_tensor* node) {
        return node->src[0]->type == GGML_TYPE_I32 && node->src[1]->type == GGML_TYPE_I32;
    };
    rules.insert(rules.end(), {
                                  KEEL_GGML_RULE(GROUP_NORM, 1, 2, accepts_groups, translate_group_norm),
                                  KEEL_GGML_RULE(L2_NORM, 1, 1, has_only_floats, translate_l2_norm),
                                  KEEL_GGML_RULE(SUM, 1, 0, has_only_floats, translate_sum),
                                  KEEL_GGML_RULE(COUNT_EQUAL, 2, 0, accepts_count, translate_count_equal, "only i32"),
                                  KEEL_GGML_RULE(NORM, 1, 1, has_only_floats, translate_norm<true>),
                                  KEEL_GGML_RULE(RMS_NORM, 1, 1, has_only_floats, translate_norm<false>),
                                  KEEL_GGML_RULE(SUM_ROWS, 1, 0, has_only_floats, translate_reduction<Reduction::sum>),
                                  KEEL_GGML_RULE(MEAN, 1, 0, has_only_floats, translate_reduction<Reduction::mean>),
                                  KEEL_GGML_RULE(CUMSUM, 1, 0, has_only_floats, translate_cumsum),
                                  KEEL_GGML_RULE(ARGMAX, 1, 0, accepts_ranking, translate_ranking),
                                  KEEL_GGML_RULE(TOP_K, 1, 0, accepts_ranking, translate_ranking),
                                  KEEL_GGML_RULE(ARGSORT, 1, 1, accepts_ranking, translate_ranking),
                              });
}

}  // namespace keel::ggml
