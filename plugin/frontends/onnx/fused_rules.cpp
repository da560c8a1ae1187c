// The ops that ONNX Runtime's optimisers make of several. Each is taken apart again, for Keel's own passes to fuse.
#include <numeric>

#include "frontends/onnx/heads.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/norm/normalisation.hpp"
#include "ops/slice/slices.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

/// With an input, if there is one, which may have another float type.
ValueId with_input(Call& call, ScalarOp op, ValueId value, std::size_t input) {
    if (!call.has_input(input)) return value;
    return apply(call, op, {value, cast(call, call.float_input(input), call.type(value))});
}

ValueId with_gain(Call& call, ValueId value, std::size_t input) {
    return apply(call, multiply, {value, cast(call, call.float_input(input), call.type(value))});
}

void translate_skip_norm(Call& call, bool subtracts_mean) {
    const ValueId x = call.float_input(0);
    const ValueId sum = apply(call, add, {with_input(call, add, x, subtracts_mean ? 4 : 3), call.input_like(1, x)});
    const float epsilon = call.real("epsilon", 1e-12F);
    call.define(0, subtracts_mean ? with_input(call, add, with_gain(call, layer_norm(call, sum, epsilon), 2), 3)
                                  : with_gain(call, rms_norm(call, sum, epsilon), 2));
    call.define(3, sum);
}

ValueId simplified_norm(Call& call) {
    call.ignore("stash_type");
    const ValueId gain = call.float_input(1);
    const ValueId normed = rms_norm(call, call.float_input(0), call.real("epsilon", 1e-5F), call.integer("axis", -1));
    return apply(call, multiply, {cast(call, normed, call.type(gain)), gain});
}

void translate_embedding_norm(Call& call) {
    call.ignore("mask_index_type");
    const ValueId words = call.integer_input(0);
    if (call.rank(words) != 2) refuse("its words have shape {}", shape_text(call.shape(words)));
    const auto rows = [&](std::size_t table, ValueId indices) {
        return gather(call, float_tensor(call, table, {2}), indices, 0);
    };
    const ValueId positions = call.has_input(8) ? call.integer_input(8) : count_up_to(call, size_of(call, words, 1));
    ValueId sum = apply(call, add, {rows(2, words), rows(3, positions)});
    if (call.has_input(1) || call.has_input(4)) sum = apply(call, add, {sum, rows(4, call.integer_input(1))});
    const ValueId normed = layer_norm(call, sum, call.real("epsilon", 1e-12F));
    call.define(0, with_input(call, add, with_gain(call, normed, 5), 6));
    call.define(2, sum);

    const ValueId is_word = call.has_input(7) ? apply(call, equal, call.integer_input(7), 1)
                                              : broadcast_to(call, index(call, 0), shape_of(call, words));
    call.define(1, reduce(call, Reduction::sum, cast(call, is_word, ElementType::i32), {1}, false));
}

void translate_group_norm(Call& call, bool has_skip) {
    const bool is_last = call.flag("channels_last", true);
    const Shape order = is_last ? channels_first(4) : Shape{0, 1, 2, 3};
    const auto restored = [&](ValueId image) { return transpose(call, image, inverse_order(order)); };
    ValueId x = transpose(call, float_tensor(call, 0, {4}), order);
    if (has_skip) {
        const ValueId skip = float_tensor(call, 3, {2, 4});
        x = apply(call, add, {x, call.rank(skip) == 2 ? unsqueeze(call, skip, {2, 3}) : transpose(call, skip, order)});
        if (call.has_input(4)) x = apply(call, add, {x, along_channels(call, float_tensor(call, 4, {1}), 4)});
        call.define(1, restored(x));
    }
    const ValueId normed =
        restored(call.add(std::make_shared<GroupNormalization>(call.integer("groups"), call.real("epsilon", 1e-5F)),
                          {x, float_tensor(call, 1, {1}), float_tensor(call, 2, {1})}));
    const std::int64_t activation = call.integer("activation");
    if (activation != 0 && activation != 1) refuse("activation is {}", activation);
    call.define(0, activation == 1 ? apply(call, swish, normed, 1) : normed);
}

ValueId bias_split_gelu(Call& call) {
    const ValueId sum = apply(call, add, {call.float_input(0), call.float_input(1)});
    const ValueIds halves = call.add(call.shared<Split>(2), {sum, index(call, -1)}, 2);
    return apply(call, multiply, {halves[0], apply(call, gelu_erf, {halves[1]})});
}

/// `parameter` gives the activation's first or second number, or its default.
ValueId activated(Call& call, ValueId x, const std::function<float(std::size_t, float)>& parameter) {
    static const std::map<std::string, ScalarOp> plain = {
        {"Relu", relu}, {"Sigmoid", sigmoid}, {"Tanh", tanh}, {"Softplus", softplus}, {"HardSwish", hswish}};
    const auto clipped = [&](ValueId value, float least, float most) {
        return apply(call, minimum, apply(call, maximum, value, least), most);
    };
    const std::string name = call.text("activation", "");
    if (name.empty()) return x;
    if (const auto found = plain.find(name); found != plain.end()) return apply(call, found->second, {x});
    if (name == "LeakyRelu") return apply(call, prelu, x, parameter(0, 0.01F));
    if (name == "Elu") return apply(call, elu, x, parameter(0, 1));
    if (name == "Clip")
        return clipped(x, parameter(0, std::numeric_limits<float>::lowest()),
                       parameter(1, std::numeric_limits<float>::max()));
    if (name != "HardSigmoid") refuse("Keel does not take it with the activation '{}'", name);
    return clipped(apply(call, add, apply(call, multiply, x, parameter(0, 0.2F)), parameter(1, 0.5F)), 0, 1);
}

ValueId fused_convolution(Call& call) {
    const std::vector<float> numbers = call.reals("activation_params");
    return activated(call, with_input(call, add, convolution(call), 3),
                     [&](std::size_t i, float usual) { return i < numbers.size() ? numbers[i] : usual; });
}

ValueId fused_gemm(Call& call) {
    return activated(call, gemm(call), [&](std::size_t i, float usual) {
        return call.real(i == 0 ? "activation_alpha" : "activation_beta", usual);
    });
}

/// Its filters have their channels last too.
ValueId channels_last_convolution(Call& call) {
    const ValueId image = call.float_input(0);
    const Shape order = channels_first(call.rank(image));
    const ValueId filters = transpose(call, call.input_like(1, image), order);
    const auto bias = call.has_input(2) ? std::optional(call.input_like(2, image)) : std::nullopt;
    return transpose(call, convolution(call, transpose(call, image, order), filters, bias), inverse_order(order));
}

ValueId fused_matmul(Call& call) {
    // Under transBatch, the first axis is that of the rows.
    const auto operand = [&](ValueId value, const std::string& name) {
        if (!call.flag(name, false)) return value;
        Shape order(call.rank(value));
        if (order.size() < 3) refuse("{} is set for a tensor of rank {}", name, order.size());
        std::iota(order.begin(), order.end(), 0);
        std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
        return transpose(call, value, order);
    };
    const ValueId left = operand(call.float_input(0), "transBatchA");
    const ValueId right = operand(call.input_like(1, left), "transBatchB");
    const ValueId product = matmul(call, left, right, call.flag("transA", false), call.flag("transB", false));
    const float alpha = call.real("alpha", 1);
    return alpha == 1 ? product : apply(call, multiply, product, alpha);
}

Rule gelu_rule(ScalarOp gelu) {
    return giving([gelu](Call& call) { return apply(call, gelu, {with_input(call, add, call.float_input(0), 1)}); });
}

}  // namespace

Shape channels_first(std::size_t rank) {
    if (rank < 3) refuse("an image of rank {} has no pixels", rank);
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return order;
}

void add_fused_rules(Rules& rules) {
    rules["SimplifiedLayerNormalization"] = giving(simplified_norm);
    rules["com.microsoft.SkipLayerNormalization"] = {[](Call& call) { translate_skip_norm(call, true); }};
    rules["com.microsoft.SkipSimplifiedLayerNormalization"] = {[](Call& call) { translate_skip_norm(call, false); }};
    rules["com.microsoft.EmbedLayerNormalization"] = {translate_embedding_norm};
    rules["com.microsoft.GroupNorm"] = {[](Call& call) { translate_group_norm(call, false); }};
    rules["com.microsoft.SkipGroupNorm"] = {[](Call& call) { translate_group_norm(call, true); }};

    rules["com.microsoft.Gelu"] = rules["com.microsoft.BiasGelu"] = gelu_rule(gelu_erf);
    rules["com.microsoft.FastGelu"] = gelu_rule(gelu_tanh);
    rules["com.microsoft.QuickGelu"] =
        giving([](Call& call) { return apply(call, swish, call.float_input(0), call.real("alpha", 1.702F)); });
    rules["com.microsoft.BiasSplitGelu"] = giving(bias_split_gelu);
    rules["com.microsoft.BiasAdd"] = giving([](Call& call) {
        return apply(call, add, {apply(call, add, {call.float_input(0), call.float_input(1)}), call.float_input(2)});
    });

    rules["com.microsoft.GatedAdd"] = giving([](Call& call) {
        const ValueId gated = apply(call, multiply, {call.float_input(1), call.float_input(2)});
        return apply(call, add, {call.float_input(0), gated});
    });

    rules["com.microsoft.FusedConv"] = giving(fused_convolution);
    rules["com.microsoft.NhwcConv"] = giving(channels_last_convolution);
    rules["com.microsoft.FusedGemm"] = giving(fused_gemm);
    rules["com.microsoft.FusedMatMul"] = rules["com.microsoft.TransposeMatMul"] = giving(fused_matmul);
    rules["com.microsoft.GemmFastGelu"] = giving([](Call& call) {
        const ValueId x = call.float_input(0);
        return apply(call, gelu_tanh, {with_input(call, add, matmul(call, x, call.input_like(1, x)), 2)});
    });
}

}  // namespace keel::onnx
