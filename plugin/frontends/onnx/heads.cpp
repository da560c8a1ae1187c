#include "frontends/onnx/heads.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "frontends/onnx/compose.hpp"
#include "ops/attention/attention.hpp"
#include "ops/rope/rope.hpp"
#include "ops/softmax/softmax.hpp"

namespace keel::onnx {
namespace {

const Shape heads_before_tokens = {0, 2, 1, 3};

/// The heads of Q for each of K and V.
std::int64_t group_of(const Call& call, const AttentionArguments& arguments) {
    const auto heads = [&](ValueId value) { return fixed_size(call, value, 1, "the number of heads"); };
    const std::int64_t queries = heads(arguments.queries);
    const std::int64_t keys = heads(arguments.keys);
    if (queries % keys != 0 || keys != heads(arguments.values) || queries > limits::list_length)
        refuse("Q has {} heads, K {} and V {}", queries, keys, heads(arguments.values));
    return queries / keys;
}

}  // namespace

ValueId float_tensor(Call& call, std::size_t input, const std::vector<std::size_t>& ranks) {
    const ValueId value = call.float_input(input);
    if (call.type(value) == ElementType::f64) refuse("it does not take f64");
    if (std::ranges::count(ranks, call.rank(value)) == 0)
        refuse("input {} cannot have shape {}", input, shape_text(call.shape(value)));
    return value;
}

std::int64_t fixed_size(const Call& call, ValueId value, std::size_t axis, std::string_view what) {
    const Shape shape = call.shape(value);
    if (axis >= shape.size() || shape[axis] <= 0)
        refuse("{} must be a fixed size above 0, and a tensor has shape {}", what, shape_text(shape));
    return shape[axis];
}

std::int64_t count_attribute(Call& call, const std::string& name) {
    const std::int64_t count = call.integer(name);
    if (count <= 0 || count > std::numeric_limits<std::int32_t>::max()) refuse("{} is {}", name, count);
    return count;
}

ValueId split_heads(Call& call, ValueId value, std::int64_t heads) {
    return transpose(call, reshape(call, value, {0, 0, heads, -1}), heads_before_tokens);
}

ValueId merge_heads(Call& call, ValueId value) {
    return reshape(call, transpose(call, value, heads_before_tokens), {0, 0, -1});
}

ValueId rotate(Call& call, ValueId heads, const ValueIds& tables, Pairing pairing) {
    const std::int64_t size = fixed_size(call, heads, 3, "the size of a head");
    const std::int64_t rotated = fixed_size(call, tables[0], 3, "the length of cos");
    if (rotated > size) refuse("its cos and sin turn {} elements, and a head has {}", rotated, size);
    auto rope = std::make_shared<Rope>(pairing);
    if (rotated < size) rope->start = 0;
    return call.add(rope, {heads, tables[0], tables[1]});
}

ValueId attend(Call& call, const AttentionArguments& arguments) {
    using Role = Attention::Role;
    auto attention = std::make_shared<Attention>();
    attention->group = group_of(call, arguments);
    attention->scales_by_head_size = !arguments.scale;
    attention->params = {.scale = arguments.scale.value_or(1), .soft_cap = std::max(arguments.soft_cap, 0.0F)};
    attention->params.is_causal = arguments.window == KeyWindow{.after = 0} && !arguments.starts && !arguments.counts;
    if (!attention->params.is_causal) attention->window = arguments.window;
    if (arguments.mask) {
        if (call.rank(*arguments.mask) > 4) refuse("its mask has shape {}", shape_text(call.shape(*arguments.mask)));
        attention->mask = Expression::identity(call.type(*arguments.mask));
    }

    ValueIds inputs = {arguments.queries, arguments.keys, arguments.values};
    const auto add = [&](Role role, std::optional<ValueId> value) {
        if (!value) return;
        inputs.push_back(*value);
        attention->roles.push_back(role);
    };
    add(Role::mask, arguments.mask);
    add(Role::sinks, arguments.sinks);
    if (arguments.window != KeyWindow{}) add(Role::query_starts, arguments.starts);
    add(Role::key_counts, arguments.counts);
    return call.add(attention, inputs);
}

ValueId attention_scores(Call& call, const AttentionArguments& arguments, ScoreStage stage) {
    using enum ScalarOp;
    const std::int64_t group = group_of(call, arguments);
    Shape key_heads;
    for (std::int64_t head = 0; head < call.shape(arguments.queries)[1]; ++head) key_heads.push_back(head / group);
    const ValueId keys = group == 1 ? arguments.keys : gather(call, arguments.keys, list(call, key_heads), 1);
    const double scale = arguments.scale
                             ? *arguments.scale
                             : 1 / std::sqrt(static_cast<double>(fixed_size(call, keys, 3, "the size of a head")));
    ValueId scores = apply(call, multiply, matmul(call, arguments.queries, keys, false, true), scale);
    if (stage == ScoreStage::scaled) return scores;

    if (const float cap = arguments.soft_cap; cap > 0)
        scores = apply(call, multiply, apply(call, tanh, {apply(call, divide, scores, cap)}), cap);
    if (stage == ScoreStage::capped) return scores;

    if (arguments.mask && call.type(*arguments.mask) == ElementType::boolean) {
        const ValueId closed = number_like(call, scores, -std::numeric_limits<double>::infinity());
        scores = apply(call, select, {*arguments.mask, scores, closed});
    } else if (arguments.mask) {
        scores = apply(call, add, {scores, *arguments.mask});
    }
    if (arguments.window != KeyWindow{} || arguments.counts) {
        ValueIds inputs = {scores, arguments.starts ? *arguments.starts : index(call, 0)};
        if (arguments.counts) inputs.push_back(*arguments.counts);
        scores = call.add(std::make_shared<BandedScores>(arguments.window), inputs);
    }
    return stage == ScoreStage::masked ? scores : call.add(std::make_shared<Softmax>(-1), {scores});
}

}  // namespace keel::onnx
