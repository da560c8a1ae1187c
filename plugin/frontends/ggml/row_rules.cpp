// Norms, sums and rankings along a row.
#include "frontends/ggml/rules.hpp"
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
    rules.insert(rules.end(), {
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
