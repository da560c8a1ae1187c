// Layers that sum along axes: products, attention, softmaxes, norms and reductions.
#include "base/limits.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/attention/attention.hpp"
#include "ops/einsum/einsum.hpp"
#include "ops/experts/grouped_matmul.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/norm/norm.hpp"
#include "ops/norm/normalisation.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/scan/cum_sum.hpp"
#include "ops/softmax/softmax.hpp"

namespace keel {
namespace {

using enum Takes;

OperationPtr make_matmul(const Layer& layer) {
    auto matmul = std::make_shared<MatMul>();
    matmul->transpose_left = layer.flag("transpose_a", false);
    matmul->transpose_right = layer.flag("transpose_b", false);
    return matmul;
}

/// With no offsets, each matrix has as many rows.
OperationPtr make_grouped_matmul(const Layer& layer) {
    if (layer.input_types.size() == 3) {
        layer.require_float(0);
        if (layer.input_types[0] == ElementType::f64) refuse("with offsets, it does not take f64");
        return make<GroupedMatMul>();
    }
    auto matmul = std::make_shared<MatMul>();
    matmul->transpose_right = matmul->is_grouped = true;
    return matmul;
}

OperationPtr make_attention(const Layer& layer) {
    using enum Attention::Role;
    auto attention = std::make_shared<Attention>();
    attention->params.is_causal = layer.flag("causal", false);
    std::vector<Attention::Role>& roles = attention->roles;
    roles.insert(roles.end(), {attention->params.is_causal ? ignored : mask, scale, sinks});
    roles.resize(layer.input_types.size());
    if (roles.size() > 3 && layer.input_types[3] != ElementType::boolean) layer.require_float(3);
    if (std::ranges::count(roles, mask) != 0) attention->mask = Expression::identity(layer.input_types[3]);
    attention->scales_by_head_size = std::ranges::count(roles, scale) == 0;
    return attention;
}

OperationPtr make_mvn(const Layer& layer) {
    const bool is_inside = layer.choice("eps_mode", {"inside_sqrt", "outside_sqrt"}) == "inside_sqrt";
    const bool by_variance = layer.flag("normalize_variance", true);
    if (layer.input_types.size() > 1) return make<Mvn>(layer.real("eps"), is_inside, by_variance);
    return make<Mvn>(layer.real("eps"), is_inside, by_variance, layer.integers("reduction_axes"),
                     layer.flag("across_channels", true) ? 1 : 2);
}

OperationPtr make_normalize_l2(const Layer& layer) {
    const bool adds = layer.choice("eps_mode", {"add", "max"}) == "add";
    return make<NormalizeL2>(layer.real("eps"), adds ? ScalarOp::add : ScalarOp::maximum);
}

LayerRule reduction_rule(Reduction reduction, bool is_logical = false) {
    return {{any, integers}, [=](const Layer& layer) {
                if (is_logical != (layer.input_types[0] == ElementType::boolean))
                    refuse("it does not take {}", to_string(layer.input_types[0]));
                return make<Reduce>(reduction, layer.flag("keep_dims", false));
            }};
}

}  // namespace

void add_summing_rules(LayerRules& rules) {
    rules["MatMul"] = {{any, alike}, make_matmul};
    rules["GroupedMatMul"] = {{any, alike, optionally, integers}, make_grouped_matmul};
    rules["ScaledDotProductAttention"] = {{floats, floats, floats, optionally, any, floats, floats}, make_attention};
    rules["Einsum"] = {{numbers, optionally}, [](const Layer& layer) {
                           return make_einsum(layer.exact_text("equation"), layer.input_types.size());
                       }};
    rules["Einsum"].inputs.resize(1 + limits::einsum_operands, alike);

    rules["Softmax"] = {{floats}, [](const Layer& layer) { return make<Softmax>(layer.integer("axis", 1)); }};
    rules["LogSoftmax"] = {{floats}, [](const Layer& layer) { return make<LogSoftmax>(layer.integer("axis", 1)); }};
    rules["MVN"] = {{floats, optionally, integers}, make_mvn};
    rules["NormalizeL2"] = {{floats, integers}, make_normalize_l2};
    rules["GRN"] = {{floats}, [](const Layer& layer) { return make<NormalizeL2>(layer.real("bias"), ScalarOp::add); }};
    rules["GroupNormalization"] = {{floats, alike, alike}, [](const Layer& layer) {
                                       return make<GroupNormalization>(layer.integer("num_groups"),
                                                                       layer.real("epsilon"));
                                   }};
    rules["BatchNormInference"] = {{floats, alike, alike, alike, alike}, [](const Layer& layer) {
                                       return make<BatchNorm>(layer.real("epsilon"), /*data_is_third=*/layer.opset < 5);
                                   }};

    rules["CumSum"] = {{numbers, optionally, integers}, [](const Layer& layer) {
                           return make<CumSum>(layer.flag("exclusive", false), layer.flag("reverse", false));
                       }};
    rules["ReduceSum"] = reduction_rule(Reduction::sum);
    rules["ReduceMean"] = reduction_rule(Reduction::mean);
    rules["ReduceProd"] = reduction_rule(Reduction::product);
    rules["ReduceMin"] = reduction_rule(Reduction::minimum);
    rules["ReduceMax"] = reduction_rule(Reduction::maximum);
    rules["ReduceL1"] = reduction_rule(Reduction::l1);
    rules["ReduceL2"] = reduction_rule(Reduction::l2);
    rules["ReduceLogicalAnd"] = reduction_rule(Reduction::minimum, true);
    rules["ReduceLogicalOr"] = reduction_rule(Reduction::maximum, true);
}

}  // namespace keel
