// Ops that sum along axes: products, reductions, running sums, softmaxes and losses.
#include <limits>

#include "base/elements.hpp"
#include "base/limits.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/einsum/einsum.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/experts/experts.hpp"
#include "ops/gather/indexing.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/scan/cum_sum.hpp"
#include "ops/scan/running_join.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/view/reshapes.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

ValueId scaled(Call& call, ValueId value, float factor) {
    if (factor == 1) return value;
    if (!is_float(call.type(value))) refuse("Keel scales only floats, and these are {}", to_string(call.type(value)));
    return apply(call, multiply, value, factor);
}

ValueId einsum(Call& call) {
    if (call.input_count() > limits::einsum_operands)
        refuse("it has {} inputs, and Keel takes {}", call.input_count(), limits::einsum_operands);
    ValueIds operands = {call.number_input(0)};
    for (std::size_t i = 1; i < call.input_count(); ++i) operands.push_back(call.input_like(i, operands[0]));
    return call.add(make_einsum(call.text("equation"), operands.size()), operands);
}

/// Each row goes through each of the matrices that its indices name.
ValueId grouped_matmul(Call& call) {
    const ValueId rows = call.float_input(0);
    const ValueId given = call.input_like(1, rows);
    const ValueId groups = call.integer_input(2);
    if (call.rank(rows) != 2 || call.rank(given) != 3 || call.rank(groups) != 2 || call.type(rows) == ElementType::f64)
        refuse("it takes a matrix of rows that is not f64, a stack of matrices, and a matrix of indices");
    const ValueId ids = unsqueeze(call, cast(call, groups, ElementType::i32), {2, 3});
    const ValueId sizes =
        concat(call, {shape_of(call, groups), list(call, {1}), slice(call, shape_of(call, rows), 0, 1)}, 0);
    const ValueId matrices = call.flag("transB", false) ? given : transpose(call, given, {0, 2, 1});
    const auto product = std::make_shared<ExpertMatMul>();
    product->experts = call.shape(given)[0];
    if (product->experts < 1) refuse("Keel needs the number of its matrices before a run");
    const ValueId spread = broadcast_to(call, unsqueeze(call, rows, {1, 2}), sizes);
    const ValueId result = cast(call, squeeze(call, call.add(product, {spread, ids, matrices}), {2}), call.type(rows));
    return call.has_input(3) ? apply(call, add, {result, gather(call, call.input_like(3, rows), groups, 0)}) : result;
}

/// Reduces any tensor of input 0's shape as the call says.
class Reducer {
public:
    explicit Reducer(Call& call) : call_(call), keeps_axes_(call.flag("keepdims", true)) {
        const bool are_given = call.has("axes") || call.has_input(1);
        axes_ = are_given ? list_argument(call, "axes", 1) : list(call, {});
        if (call.flag("noop_with_empty_axes", false)) return;
        if (!is_static(call.shape(axes_))) refuse("Keel needs the number of its axes, and only a run would tell");
        if (element_count(call.shape(axes_)) == 0) axes_ = all_axes(call, call.input(0));
    }

    ValueId operator()(Reduction reduction, ValueId value, bool always_keeps_axes = false) const {
        return call_.add(call_.shared<Reduce>(reduction, keeps_axes_ || always_keeps_axes), {value, axes_});
    }

private:
    Call& call_;
    bool keeps_axes_;
    ValueId axes_;
};

Rule reduction_rule(Reduction reduction) {
    return giving([reduction](Call& call) {
        const bool compares = reduction == Reduction::minimum || reduction == Reduction::maximum;
        return Reducer(call)(reduction, compares ? call.input(0) : call.number_input(0));
    });
}

ValueId log_sum_exp(Call& call) {
    const Reducer reduced(call);
    const ValueId x = call.float_input(0);
    const ValueId largest = reduced(Reduction::maximum, x, true);
    const ValueId is_finite = apply(call, less, apply(call, abs, {largest}), std::numeric_limits<double>::infinity());
    const ValueId shift = apply(call, select, {is_finite, largest, number_like(call, x, 0)});
    const ValueId sum = reduced(Reduction::sum, apply(call, exp, {apply(call, subtract, {x, shift})}));
    return apply(call, add, {apply(call, log, {sum}), reshape_to(call, shift, shape_of(call, sum))});
}

ValueId running_product(Call& call) {
    const ValueId x = call.number_input(0);
    Formula f({call.type(x), call.type(x)});
    f(multiply, {0, 1});
    const auto start = call.flag("exclusive", false) ? std::optional(1.0) : std::nullopt;
    return call.add(std::make_shared<RunningJoin>(f.expression(), start, call.flag("reverse", false)),
                    {x, call.integer_input(1)});
}

ValueId running_log_sum_exp(Call& call) {
    const ValueId x = call.float_input(0);
    Formula f({call.type(x), call.type(x)});
    // Equal infinities have no difference.
    const int gap = f(select, {f.test(equal, {0, 1}), f.real(0), f(abs, {f(subtract, {0, 1})})});
    f(add, {f(maximum, {0, 1}), f(softplus, {f(negate, {gap})})});
    return call.add(std::make_shared<RunningJoin>(f.expression(), std::nullopt, false),
                    {x, index(call, call.integer("axis", 0))});
}

/// Before opset 13, a row is all axes from the call's on, joined as one.
ValueId along_rows(Call& call, const std::function<ValueId(ValueId, std::int64_t)>& along) {
    constexpr int one_axis_from = 13;
    const ValueId x = call.float_input(0);
    const std::int64_t axis = call.integer("axis", call.opset < one_axis_from ? 1 : -1);
    if (call.opset >= one_axis_from || axes_from(call, x, axis).size() == 1) return along(x, axis);
    return reshape_to(call, along(call.add(call.shared<Flatten>(axis), {x}), -1), shape_of(call, x));
}

template <typename Kind>
ValueId softmax(Call& call) {
    return along_rows(call, [&](ValueId x, std::int64_t axis) { return call.add(call.shared<Kind>(axis), {x}); });
}

ValueId hardmax(Call& call) {
    return along_rows(call, [&](ValueId x, std::int64_t axis) {
        return call.add(call.shared<OneHot>(axis, false),
                        {squeeze(call, index_of_extreme(call, x, axis, false), {axis}), size_of(call, x, axis),
                         number_like(call, x, 1), number_like(call, x, 0)});
    });
}

/// `scores` are the logarithms of probabilities. The labels are input 1, and the weights of the classes input 2.
ValueId likelihood_loss(Call& call, ValueId scores) {
    ValueId labels = cast(call, call.integer_input(1), ElementType::i64);
    const ValueId zero = number_like(call, scores, 0);
    const ValueId counts = call.has("ignore_index")
                               ? apply(call, not_equal, {labels, index(call, call.integer("ignore_index"))})
                               : broadcast_to(call, number(call, ElementType::boolean, 1), shape_of(call, labels));
    labels = apply(call, select, {counts, labels, index(call, 0)});
    const ValueId weight =
        call.has_input(2) ? gather(call, call.input_like(2, scores), labels, 0) : number_like(call, scores, 1);
    const ValueId chosen =
        squeeze(call, call.add(call.shared<GatherElements>(1), {scores, unsqueeze(call, labels, {1})}), {1});
    const ValueId losses =
        apply(call, select, {counts, apply(call, multiply, {apply(call, negate, {chosen}), weight}), zero});

    const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
    if (reduction == "none") return losses;
    const auto total = [&](ValueId value) {
        return reduce(call, Reduction::sum, reshape(call, value, {-1}), {0}, false);
    };
    if (reduction == "sum") return total(losses);
    return apply(call, divide, {total(losses), total(apply(call, select, {counts, weight, zero}))});
}

}  // namespace

ValueId gemm(Call& call) {
    const ValueId left = call.number_input(0);
    const ValueId product = scaled(
        call, matmul(call, left, call.input_like(1, left), call.flag("transA", false), call.flag("transB", false)),
        call.real("alpha", 1.0F));
    const float beta = call.real("beta", 1.0F);
    call.ignore_input(2);
    if (!call.has_input(2) || beta == 0) return product;
    const ValueId sum = apply(call, add, {product, scaled(call, call.input_like(2, left), beta)});
    const Value before = call.value(product);
    const Value after = call.value(sum);
    if (before.known_shape && after.known_shape && !shapes_agree(before.shape(), after.shape()))
        refuse("its input 2 is larger than the product, of shape {}", shape_text(before.shape()));
    return sum;
}

void add_summing_rules(Rules& rules) {
    rules["MatMul"] =
        giving([](Call& call) { return matmul(call, call.number_input(0), call.input_like(1, call.input(0))); });
    rules["Gemm"] = giving(gemm, 7);
    rules["GroupedMatMul"] = giving(grouped_matmul);
    rules["Einsum"] = giving(einsum);

    rules["ReduceSum"] = reduction_rule(Reduction::sum);
    rules["ReduceMean"] = reduction_rule(Reduction::mean);
    rules["ReduceProd"] = reduction_rule(Reduction::product);
    rules["ReduceMin"] = reduction_rule(Reduction::minimum);
    rules["ReduceMax"] = reduction_rule(Reduction::maximum);
    rules["ReduceL1"] = reduction_rule(Reduction::l1);
    rules["ReduceL2"] = reduction_rule(Reduction::l2);
    rules["ReduceLogSumExp"] = giving(log_sum_exp);
    rules["ReduceLogSum"] =
        giving([](Call& call) { return apply(call, log, {Reducer(call)(Reduction::sum, call.float_input(0))}); });
    rules["ReduceSumSquare"] = giving([](Call& call) {
        const ValueId x = call.number_input(0);
        return Reducer(call)(Reduction::sum, apply(call, multiply, {x, x}));
    });

    rules["CumSum"] = giving([](Call& call) {
        return call.add(call.shared<CumSum>(call.flag("exclusive", false), call.flag("reverse", false)),
                        {call.number_input(0), call.integer_input(1)});
    });
    rules["CumProd"] = giving(running_product);
    rules["LogCumSumExp"] = giving(running_log_sum_exp);

    rules["Softmax"] = giving(softmax<Softmax>);
    rules["Hardmax"] = giving(hardmax);
    rules["LogSoftmax"] = giving(softmax<LogSoftmax>);
    rules["NegativeLogLikelihoodLoss"] = giving([](Call& call) { return likelihood_loss(call, call.float_input(0)); });
    rules["SoftmaxCrossEntropyLoss"] = {[](Call& call) {
        const ValueId scores = call.add(call.shared<LogSoftmax>(1), {call.float_input(0)});
        call.define(0, likelihood_loss(call, scores));
        call.define(1, scores);
    }};
}

}  // namespace keel::onnx
