// LinearAttention, with the short convolution and the gates around it, as ONNX and com.microsoft have them.
#include <cmath>

#include "frontends/onnx/heads.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/recurrence/linear_attention.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

/// com.microsoft's attributes for speculative decoding and for CUDA's layouts. Each must have its default.
void require_defaults(Call& call, const std::map<std::string, std::int64_t>& defaults) {
    for (const auto& [name, usual] : defaults) {
        if (const std::int64_t given = call.integer(name, usual); given != usual)
            refuse("Keel does not take it with a {} of {}", name, given);
    }
}

void translate_linear_attention(Call& call) {
    require_defaults(call, {{"state_window", 0}});
    call.ignore("chunk_size");
    const std::string rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    const auto in_heads = [&](std::size_t input, const Shape& row) {
        return reshape(call, float_tensor(call, input, {3}), {0, 0, row[0], row[1]});
    };
    const ValueId queries = in_heads(0, {count_attribute(call, "q_num_heads"), -1});
    const std::int64_t size = fixed_size(call, queries, 3, "the size of a head");
    const std::int64_t heads =
        count_attribute(call, call.integer("v_num_heads", 0) != 0 ? "v_num_heads" : "kv_num_heads");
    call.ignore("kv_num_heads");
    const ValueId one = number(call, ElementType::f32, 1);

    ValueIds inputs = {queries, in_heads(1, {-1, size}), in_heads(2, {heads, -1})};
    inputs.push_back(
        rule.starts_with("gated") ? apply(call, exp, {cast(call, in_heads(4, {heads, -1}), ElementType::f32)}) : one);
    inputs.push_back(call.has_input(3) ? float_tensor(call, 3, {4}) : number_like(call, queries, 0));
    if (rule.ends_with("delta")) inputs.push_back(in_heads(5, {-1, 1}));

    float scale = call.real("scale", 0);
    if (scale == 0) scale = static_cast<float>(1 / std::sqrt(static_cast<double>(size)));
    const ValueIds outputs =
        call.add(std::make_shared<LinearAttention>(scale, call.wants(2)), inputs, call.wants(2) ? 3 : 2);
    call.define(0, reshape(call, outputs[0], {0, 0, -1}));
    for (std::size_t output = 1; output < outputs.size(); ++output) call.define(output, outputs[output]);
}

/// Each tap is a product with a view of the tokens, and the passes make one expression of their sum.
void translate_causal_convolution(Call& call) {
    constexpr std::int64_t most_taps = 256;
    require_defaults(call, {{"ndim", 1},
                            {"state_window", 0},
                            {"state_update_capacity", 0},
                            {"state_channels_last", -1},
                            {"state_length", 0},
                            {"input_channel_offset", 0},
                            {"input_channels", 0}});
    const std::int64_t axis = call.flag("channels_last", false) ? 1 : 2;
    const ValueId x = float_tensor(call, 0, {3});
    const ValueId weights = float_tensor(call, 1, {3});
    const std::int64_t channels = fixed_size(call, weights, 0, "the number of channels");
    const std::int64_t taps = fixed_size(call, weights, 2, "the length of the kernel");
    if (taps > most_taps || !common_size(channels, call.shape(x)[3 - axis]))
        refuse("Keel does not take a kernel of shape {} for an input of shape {}", shape_text(call.shape(weights)),
               shape_text(call.shape(x)));
    const std::int64_t dilation = call.has("dilation") ? count_attribute(call, "dilation") : 1;
    const std::int64_t history = (taps - 1) * dilation;

    const Shape state = axis == 1 ? Shape{history, channels} : Shape{channels, history};
    const ValueId sizes = concat(call, {slice(call, shape_of(call, x), 0, 0, 1), list(call, state)}, 0);
    const ValueId past = call.has_input(3) ? reshape(call, call.input_like(3, x), {0, state[0], state[1]})
                                           : broadcast_to(call, number_like(call, x, 0), sizes);
    const ValueId tokens = history == 0 ? x : concat(call, {past, x}, axis);
    const auto by_channel = [&](ValueId vector) {
        return reshape(call, vector, axis == 1 ? Shape{channels} : Shape{channels, 1});
    };
    std::optional<ValueId> sum;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t first = tap * dilation;
        const ValueId seen = slice(call, tokens, axis, first, first < history ? first - history : to_the_end);
        const ValueId product = apply(call, multiply, {seen, by_channel(slice(call, weights, 2, tap, tap + 1))});
        sum = sum ? apply(call, add, {*sum, product}) : product;
    }
    if (call.has_input(2)) sum = apply(call, add, {*sum, by_channel(call.input_like(2, x))});
    const bool activates = call.choice("activation", {"none", "silu", "swish"}) != "none";
    call.define(0, activates ? apply(call, swish, *sum, 1) : *sum);
    call.define(1, slice(call, tokens, axis, -history, history > 0 ? to_the_end : 0));
}

void translate_gates(Call& call) {
    const ValueId given = float_tensor(call, 0, {3});
    const ValueId step = apply(call, add, {cast(call, given, ElementType::f32), float_tensor(call, 1, {1})});
    const ValueId decay = apply(call, multiply, {apply(call, softplus, {step}), float_tensor(call, 2, {1})});
    call.define(0, cast(call, decay, call.type(given)));
    call.ignore_input(3);
    if (call.wants(1)) call.define(1, apply(call, sigmoid, {call.input_like(3, given)}));
}

/// Each head of a row has its own norm.
ValueId gated_norm(Call& call) {
    const ValueId x = call.float_input(0);
    const ValueId gain = float_tensor(call, 1, {1});
    if (call.rank(x) == 0) refuse("its input has no axis");
    Shape pattern(call.rank(x) - 1);
    pattern.push_back(-1);
    Shape by_head = pattern;
    by_head.push_back(fixed_size(call, gain, 0, "the size of a head"));
    const ValueId normed = rms_norm(call, reshape(call, x, by_head), call.real("epsilon", 1e-5F));
    const ValueId gate = reshape(call, call.input_like(2, x), by_head);
    const bool is_sigmoid = call.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
    const ValueId opening = is_sigmoid ? apply(call, sigmoid, {gate}) : apply(call, swish, gate, 1);
    return reshape(call, apply(call, multiply, {apply(call, multiply, {normed, gain}), opening}), pattern);
}

}  // namespace

void add_linear_attention_rules(Rules& rules) {
    rules["LinearAttention"] = {translate_linear_attention, 27};
    rules["CausalConvWithState"] = {translate_causal_convolution, 27};
    rules["com.microsoft.LinearAttention"] = {translate_linear_attention};
    rules["com.microsoft.LinearAttentionGate"] = {translate_gates};
    rules["com.microsoft.GatedRMSNorm"] = giving(gated_norm);
    rules["com.microsoft.CausalConvWithState"] = {translate_causal_convolution};
}

}  // namespace keel::onnx
