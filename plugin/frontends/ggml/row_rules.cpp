// Norms, sums and rankings along a row.
#include "frontends/ggml/rules.hpp"
#include "ops/norm/norm.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

template <bool SubtractMean>
void translate_norm(Builder& builder, const ggml_tensor* node) {
    const NormParams params = {.epsilon = real_parameter(node, 0), .subtract_mean = SubtractMean};
    builder.define(builder.add(std::make_shared<Norm>(params), {builder.read(node->src[0])}));
}

template <Reduction Kind>
void translate_reduction(Builder& builder, const ggml_tensor* node) {
    builder.define(builder.add(
        type_of(node), shape_of(node), {builder.read(node->src[0])},
        [](Lowering& lowering, const Tensors& inputs) { return reduce_along(lowering, Kind, inputs[0], {3}); }));
}

/// One op from the first source to a result of `shape`.
void define_by_rows(Builder& builder, const ggml_tensor* node, const Shape& shape, const KernelDesc& op) {
    builder.define(builder.add(type_of(node), shape, {builder.read(node->src[0])},
                               [=, type = type_of(node)](Lowering& lowering, const Tensors& inputs) {
                                   TensorRef result = lowering.allocate(type, shape);
                                   lowering.emit(op, inputs, result);
                                   return result;
                               }));
}

void translate_ranking(Builder& builder, const ggml_tensor* node) {
    Shape shape = shape_of(node->src[0]);
    shape.back() = node->op == GGML_OP_ARGMAX ? 1 : node->ne[0];
    const bool smallest_first = node->op == GGML_OP_ARGSORT && node->op_params[0] == GGML_SORT_ORDER_ASC;
    define_by_rows(builder, node, shape, {.params = ranking_params(shape.back(), {.smallest_first = smallest_first})});
}

}  // namespace

void add_row_rules(std::vector<Rule>& rules) {
    const auto accepts_ranking = [](const ggml_tensor* node) {
        return holds_floats(node->src[0]) && node->src[0]->ne[0] > 0;
    };
    const auto translate_cumsum = [](Builder& builder, const ggml_tensor* node) {
        define_by_rows(builder, node, shape_of(node), {.params = ScanParams{}});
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
