// Attention whose scores the model reshapes to mask them. Only a request may tell what those Reshapes do.
#include "base/errors.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/view/views.hpp"

namespace keel {

Shape Attention::regrouped_shape(const Shape& scores, const Values& inputs) const {
    const auto reshaped = [&](std::size_t step, const Shape& shape, Role pattern) {
        return regroups.at(step)->output_shapes({{inputs[0].type, shape}, *find(pattern, inputs)})[0];
    };
    Shape apart = reshaped(0, scores, Role::head_split);
    if (!shapes_agree(sizes_between(apart, 2, 4), sizes_between(scores, 1, 3)) ||
        !shapes_agree(reshaped(1, apart, Role::head_join), scores))
        refuse("its Reshapes do more than part the heads");
    return apart;
}

bool Attention::needs_steps(const Values& inputs) const {
    try {
        if (regroups[0]) score_shape(inputs);
        return false;
    } catch (const InputError&) {
        return true;
    }
}

Value Attention::in_steps(Lowering* lowering, const Values& inputs) const {
    using enum ScalarOp;
    const auto run = [&](const Operation& operation, const Values& given) {
        Values outputs = {{operation.output_type(0, given), operation.output_shapes(given)[0]}};
        if (lowering != nullptr) operation.lower(*lowering, given, outputs);
        return outputs[0];
    };
    MatMul product;
    product.transpose_right = !keys_are_transposed;
    Values operands;
    Value scores = run(*regroups[0], {run(product, {inputs[0], inputs[1]}), *find(Role::head_split, inputs)});
    for (std::size_t input = 0; input < roles.size(); ++input) {
        if (roles[input] == Role::mask) operands.push_back(inputs[input]);
        if (roles[input] == Role::least_shape)
            scores = run(Broadcast(BroadcastMode::bidirectional), {scores, inputs[input]});
    }
    Expression masked = mask;
    const int own = static_cast<int>(mask.terms.size()) - 1;
    int score =
        masked.apply(multiply, {masked.operand(static_cast<int>(operands.size())), masked.literal(params.scale)});
    if (params.soft_cap != 0) {
        const int cap = masked.literal(params.soft_cap);
        score = masked.apply(multiply, {masked.apply(tanh, {masked.apply(divide, {score, cap})}), cap});
    }
    if (own >= 0 && mask.terms[own].type == ElementType::boolean) {
        masked.apply(select, {own, score, masked.literal(-std::numeric_limits<float>::infinity())});
    } else if (own >= 0) {
        // As in the kernels, such a mask takes the place of a score that is not finite.
        const int absorbs = masked.apply(less, {own, masked.literal(absorbs_any_score)}, ElementType::boolean);
        masked.apply(select, {absorbs, own, masked.apply(add, {score, own})});
    }
    operands.push_back(scores);
    scores = run(*regroups[1], {run(Elementwise(masked), operands), *find(Role::head_join, inputs)});
    return run(MatMul(), {run(Softmax(-1), {scores}), inputs[2]});
}

}  // namespace keel
