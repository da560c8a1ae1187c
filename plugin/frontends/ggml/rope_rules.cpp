// ROPE, and ROPE_BACK, which turns the other way. The tables of cos and sin are made once for all the layers that have
// the same parameters.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/elements.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/rope/rope.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using enum ElementType;

/// op_params, in their order.
struct OpParams {
    std::int32_t unused = 0;
    std::int32_t dims = 0;
    std::int32_t mode = 0;
    std::int32_t keeps_fractions = 0;
    std::int32_t trained_context = 0;
    float base = 0;
    float frequency_scale = 0;
    float extrapolation = 0;
    float magnitude = 0;
    float beta_fast = 0;
    float beta_slow = 0;
    std::array<std::int32_t, 4> sections{};
    std::int32_t offset = 0;

    bool has_sections() const { return (mode & GGML_ROPE_TYPE_MROPE) != 0; }
    std::int64_t pairs() const { return mode == GGML_ROPE_TYPE_VISION ? dims : dims / 2; }
    Pairing pairing() const { return mode == GGML_ROPE_TYPE_NORMAL ? Pairing::neighbours : Pairing::halves; }
};

OpParams params_of(const ggml_tensor* node) {
    return std::bit_cast<OpParams>(node->op_params);
}

/// Which of a token's four positions turns a pair, and the place of the pair in that section.
std::pair<int, int> section_of(const OpParams& params, int pair) {
    const auto& sizes = params.sections;
    int place = pair % (sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    if (params.mode == GGML_ROPE_TYPE_IMROPE) return {place < 3 * sizes[place % 3] ? place % 3 : 3, place};
    int section = 0;
    for (; place >= sizes[section]; ++section) place -= sizes[section];
    return {section, place};
}

/// The pairs between which YaRN goes from one angle to the other: those that make `beta_fast` and `beta_slow` turns
/// in the trained context.
std::array<float, 2> yarn_ramp(const OpParams& params) {
    const auto dims = static_cast<float>(params.dims);
    const auto pair_with = [&](float turns) {
        const float period = static_cast<float>(params.trained_context) / (turns * 2 * std::numbers::pi_v<float>);
        return dims * std::log(period) / (2 * std::log(params.base));
    };
    const float first = pair_with(params.beta_fast);
    const float last = pair_with(params.beta_slow);
    const bool is_rounded = params.keeps_fractions == 0;
    return {std::max(is_rounded ? std::floor(first) : first, 0.0F),
            std::min(is_rounded ? std::ceil(last) : last, dims - 1)};
}

/// The angle of each pair at position 1. YaRN mixes two angles that are both in proportion to the position.
TensorRef frequencies(const OpParams& params) {
    const std::array<float, 2> ramp = params.extrapolation != 0 ? yarn_ramp(params) : std::array<float, 2>{};
    const double ratio = std::pow(params.base, -2.0F / static_cast<float>(params.dims));
    TensorRef table = TensorRef::on_host(f32, {params.pairs()});
    for (int pair = 0; pair < params.pairs(); ++pair) {
        const double climbed =
            std::clamp((static_cast<float>(pair) - ramp[0]) / std::max(0.001F, ramp[1] - ramp[0]), 0.0F, 1.0F);
        const double mix = (1 - climbed) * params.extrapolation;
        const int power = params.mode == GGML_ROPE_TYPE_VISION ? section_of(params, pair).second : pair;
        store_float(f32, table.writable(), pair,
                    static_cast<float>(std::pow(ratio, power) * (params.frequency_scale * (1 - mix) + mix)));
    }
    return table;
}

/// A number for each pair, at both of the pair's places in a row: [2, pairs], or for neighbours [pairs, 2].
TensorView at_both_places(const TensorView& by_pair, Pairing pairing) {
    const std::size_t axis = by_pair.rank() - (pairing == Pairing::halves ? 1 : 0);
    TensorView twice = by_pair.with_new_axis(axis);
    twice.sizes[axis] = 2;
    twice.strides[axis] = 0;
    return twice;
}

/// `positions` is [sections, T], and `divisors` has one for each pair. It gives a row of 2 * pairs for each token.
ValueId make_table(Builder& builder, const OpParams& params, ScalarOp function, float sign, ValueId positions,
                   std::optional<ValueId> divisors) {
    const std::int64_t tokens = builder.shape(positions)[1];
    if (params.has_sections()) {
        Shape sections;
        for (int pair = 0; pair < params.pairs(); ++pair) sections.push_back(section_of(params, pair).first);
        positions = builder.add(std::make_shared<TakeRows>(), {positions, builder.integers(sections)});
    }
    const auto spread = [&](ValueId value, const TensorView& by_pair) {
        return builder.alias(value, at_both_places(by_pair, params.pairing()));
    };
    const TensorView row = TensorView::dense(f32, {params.pairs()});
    std::vector<ValueId> inputs = {
        spread(positions, {i32, {tokens, params.pairs()}, {1, params.has_sections() ? tokens : 0}}),
        spread(builder.constant(frequencies(params)), row)};
    if (divisors) inputs.push_back(spread(*divisors, row));
    const auto make = [&](Expression& terms) {
        int angle = terms.apply(ScalarOp::multiply, {terms.apply(ScalarOp::convert, {0}), 1});
        if (divisors) angle = terms.apply(ScalarOp::divide, {angle, 2});
        const float yarn = params.extrapolation != 0 ? 1 - 0.1F * std::log(params.frequency_scale) : 1;
        terms.apply(ScalarOp::multiply,
                    {terms.apply(function, {angle}), terms.literal(sign * params.magnitude * yarn)});
    };
    return builder.compute(inputs, make, Precision::f32);
}

/// It is broadcast over the heads and the batch, so that a view of x is a view of the table too.
ValueId table(Builder& builder, const ggml_tensor* node, ScalarOp function) {
    const OpParams params = params_of(node);
    const std::int64_t tokens = node->ne[2];
    const ValueId positions = builder.read(
        node->src[1], {i32, {params.has_sections() ? 4 : 1, tokens}, {tokens, 1}, view_of(node->src[1]).offset});
    std::optional<ValueId> divisors;
    if (node->src[2] != nullptr)
        divisors = builder.read(node->src[2], {f32, {params.pairs()}, {1}, view_of(node->src[2]).offset});
    const bool is_negated = node->op == GGML_OP_ROPE_BACK && function == ScalarOp::sin;
    const Shape key =
        joined({{is_negated ? GGML_OP_ROPE_BACK : GGML_OP_ROPE, static_cast<std::int64_t>(function),
                 static_cast<std::int64_t>(positions), static_cast<std::int64_t>(divisors.value_or(positions))},
                Shape(std::begin(node->op_params), std::end(node->op_params))});
    const ValueId rows = builder.once(
        key, [&] { return make_table(builder, params, function, is_negated ? -1 : 1, positions, divisors); });
    const std::int64_t length = 2 * params.pairs();
    return builder.alias(rows, {f32, {node->ne[3], tokens, node->ne[1], length}, {0, length, 0, 1}});
}

void translate_rope(Builder& builder, const ggml_tensor* node) {
    const OpParams params = params_of(node);
    // llama.cpp asks about such a node to place `rope_freqs`. Were it declined, each RoPE would follow those to the
    // CPU.
    if (params.pairs() == 0) return define_copy(builder, node, builder.read(node->src[0]));
    const auto rope = std::make_shared<Rope>(params.pairing());
    if (2 * params.pairs() != node->ne[0]) rope->start = params.offset;
    builder.define(builder.add(
        rope, {builder.read(node->src[0]), table(builder, node, ScalarOp::cos), table(builder, node, ScalarOp::sin)}));
}

bool accepts_rope(const ggml_tensor* node) {
    const OpParams params = params_of(node);
    constexpr int modes[] = {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX, GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE,
                             GGML_ROPE_TYPE_VISION};
    const bool has_sizes = std::ranges::min(params.sections) >= 0 && std::ranges::max(params.sections) > 0;
    return holds_floats(node) && params.unused == 0 && std::ranges::count(modes, params.mode) != 0 &&
           params.pairs() >= 0 && params.offset >= 0 && params.offset + 2 * params.pairs() <= node->ne[0] &&
           (has_sizes || !params.has_sections()) && (node->src[2] == nullptr || node->src[2]->ne[0] >= params.pairs());
}

}  // namespace

void add_rope_rules(std::vector<Rule>& rules) {
    constexpr std::size_t parameters = sizeof(OpParams) / sizeof(std::int32_t);
    rules.insert(rules.end(), {KEEL_GGML_RULE(ROPE, 3, parameters, accepts_rope, translate_rope),
                               KEEL_GGML_RULE(ROPE_BACK, 3, parameters, accepts_rope, translate_rope)});
}

}  // namespace keel::ggml
