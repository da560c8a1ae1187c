// ROPE. Its tables of cos and sin are made once for all the layers that have the same parameters.
#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/rope/rope.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

using enum ElementType;

/// op_params, in their order.
struct RopeParams {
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

RopeParams params_of(const ggml_tensor* node) {
    return std::bit_cast<RopeParams>(node->op_params);
}

/// Which of a token's four positions turns a pair, and the place of the pair in that section.
std::pair<int, int> section_of(const RopeParams& params, int pair) {
    const auto& sizes = params.sections;
    int place = pair % (sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    if (params.mode == GGML_ROPE_TYPE_IMROPE) return {place < 3 * sizes[place % 3] ? place % 3 : 3, place};
    int section = 0;
    for (; place >= sizes[section]; ++section) place -= sizes[section];
    return {section, place};
}

/// The angle of each pair at position 1. YaRN mixes two angles that are both in proportion to the position.
TensorRef frequencies(const RopeParams& params) {
    std::array<float, 2> ramp{};
    if (params.extrapolation != 0)
        host().yarn_range(params.dims, params.trained_context, params.base, params.beta_fast, params.beta_slow,
                          params.keeps_fractions == 0, ramp.data());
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

/// The inputs are the positions [sections, T], and perhaps a divisor for each pair. It gives [1, T, 1, 2 * pairs].
TensorRef make_table(Lowering& lowering, const Tensors& inputs, const RopeParams& params, ScalarOp function) {
    const std::int64_t tokens = inputs[0].view.inner_size();
    TensorRef positions = inputs[0].viewed(inputs[0].view.with_last_axes_swapped());
    if (params.has_sections()) {
        Shape sections;
        for (int pair = 0; pair < params.pairs(); ++pair) sections.push_back(section_of(params, pair).first);
        positions = take(lowering, positions, 1, sections);
    }
    Tensors operands = {positions, frequencies(params)};
    if (inputs.size() > 1) operands.push_back(inputs[1]);
    Expression terms = operands_for(operands);
    int angle = terms.apply(ScalarOp::multiply, {terms.apply(ScalarOp::convert, {0}), 1});
    if (inputs.size() > 1) angle = terms.apply(ScalarOp::divide, {angle, 2});
    const float yarn = params.extrapolation != 0 ? 1 - 0.1F * std::log(params.frequency_scale) : 1;
    terms.apply(ScalarOp::multiply, {terms.apply(function, {angle}), terms.literal(params.magnitude * yarn)});

    const TensorRef by_pair = compute(lowering, terms, operands);
    const std::size_t axis = params.pairing() == Pairing::halves ? 1 : 2;
    TensorView twice = by_pair.view.with_new_axis(axis);
    twice.sizes[axis] = 2;
    return lowering.reshape(by_pair.viewed(twice), {1, tokens, 1, 2 * params.pairs()});
}

ValueId table(Builder& builder, const ggml_tensor* node, ScalarOp function) {
    const RopeParams params = params_of(node);
    const TensorView positions = view_of(node->src[1]);
    const std::int64_t tokens = node->ne[2];
    std::vector<ValueId> inputs = {
        builder.read(node->src[1], {i32, {params.has_sections() ? 4 : 1, tokens}, {tokens, 1}, positions.offset})};
    if (const ggml_tensor* divisors = node->src[2])
        inputs.push_back(builder.read(divisors, {f32, {params.pairs()}, {1}, view_of(divisors).offset}));
    const Shape key = joined({{GGML_OP_ROPE, static_cast<std::int64_t>(function)},
                              Shape(std::begin(node->op_params), std::end(node->op_params)),
                              Shape(inputs.begin(), inputs.end())});
    return builder.once(key, [&] {
        return builder.add(f32, {1, tokens, 1, 2 * params.pairs()}, inputs,
                           [=](Lowering& lowering, const Tensors& tensors) {
                               return make_table(lowering, tensors, params, function);
                           });
    });
}

void translate_rope(Builder& builder, const ggml_tensor* node) {
    const RopeParams params = params_of(node);
    const Shape shape = shape_of(node);
    const std::vector<ValueId> values = {builder.read(node->src[0]), table(builder, node, ScalarOp::cos),
                                         table(builder, node, ScalarOp::sin)};
    if (2 * params.pairs() == shape[3])
        return builder.define(builder.add(std::make_shared<Rope>(params.pairing()), values));
    builder.define(builder.add(type_of(node), shape, values, [=](Lowering& lowering, const Tensors& inputs) {
        const auto before = [&](const TensorRef& tensor) {
            return tensor.viewed(tensor.view.sliced(3, 0, params.offset));
        };
        const auto after = [&](const TensorRef& tensor) {
            return tensor.view.sliced(3, params.offset, shape[3] - params.offset);
        };
        const Shape tables = {shape[0], shape[1], shape[2], params.dims};
        TensorRef result = lowering.allocate(f32, shape);
        lowering.copy(before(inputs[0]), before(result));
        lowering.emit({.params = RopeParams{.pairing = params.pairing()}},
                      {inputs[0].viewed(after(inputs[0])), broadcast(inputs[1], tables), broadcast(inputs[2], tables)},
                      result.viewed(after(result).with_new_axis(0)));
        return result;
    }));
}

bool accepts(const ggml_tensor* node) {
    const RopeParams params = params_of(node);
    constexpr int modes[] = {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX, GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE,
                             GGML_ROPE_TYPE_VISION};
    const bool has_sizes = std::ranges::min(params.sections) >= 0 && std::ranges::max(params.sections) > 0;
    return holds_floats(node) && params.unused == 0 && std::ranges::count(modes, params.mode) != 0 &&
           params.pairs() > 0 && params.offset >= 0 && params.offset + 2 * params.pairs() <= node->ne[0] &&
           (has_sizes || !params.has_sections()) && (node->src[2] == nullptr || node->src[2]->ne[0] >= params.pairs());
}

}  // namespace

std::optional<Rotation> rotation_behind(const Builder& builder, const ggml_tensor* tensor) {
    const Node* maker = builder.maker_of(tensor);
    if (maker == nullptr || maker->as<Rope>() == nullptr || builder.shape(maker->inputs[0])[0] != 1)
        return std::nullopt;
    return Rotation{maker->inputs[0], maker->inputs[1], maker->inputs[2], maker->as<Rope>()->pairing};
}

void add_rope_rules(std::vector<Rule>& rules) {
    rules.push_back(KEEL_GGML_RULE(ROPE, 3, sizeof(RopeParams) / sizeof(std::int32_t), accepts, translate_rope));
}

}  // namespace keel::ggml
