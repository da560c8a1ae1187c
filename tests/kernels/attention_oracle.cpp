#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Numbers = std::vector<double>;

Numbers read_cache(const check::Case& tested, std::size_t input) {
    const TensorView& view = tested.op.inputs[input];
    if (view.type != ElementType::i8) return read_input(tested, input);
    struct Block {
        float scale;
        std::int8_t codes[32];
    } block{};
    Numbers values;
    for (std::int64_t row = 0; row < view.block_count(1); ++row) {
        for (std::int64_t i = 0; i < view.inner_size(); ++i) {
            std::memcpy(&block, tested.inputs[input].data() + view.block_offset(row, 1) + i / 32 * sizeof block,
                        sizeof block);
            values.push_back(double{block.scale} * block.codes[i % 32]);
        }
    }
    return values;
}

/// [B, H, T, L], as numbers to add.
Numbers read_mask(const check::Case& tested) {
    check::Case scores = tested;
    scores.op.output.sizes.back() = tested.op.inputs[1].sizes[2];
    Numbers mask = apply_expression(scores, Numbers(scores.op.output.count()));
    if (tested.op.expression.terms.empty() || tested.op.expression.terms.back().type != ElementType::boolean)
        return mask;
    for (double& x : mask) x = x != 0 ? 0 : -HUGE_VAL;
    return mask;
}

}  // namespace

Numbers attention_oracle(const check::Case& tested) {
    const KernelDesc& op = tested.op;
    const AttentionParams& params = op.attention();
    const std::int64_t heads = op.output.sizes[1];
    const std::int64_t queries = op.output.sizes[2];
    const std::int64_t width = op.output.sizes[3];
    const std::int64_t kv_heads = op.inputs[1].sizes[1];
    const std::int64_t keys = op.inputs[1].sizes[2];
    const std::int64_t depth = op.inputs[1].sizes[3];
    const Numbers q = read_rotated(tested, 0, cos_input);
    const Numbers k = read_cache(tested, 1);
    const Numbers v = read_cache(tested, 2);
    const Numbers mask = read_mask(tested);
    const Numbers sinks =
        params.has_sinks ? read_input(tested, sinks_input(op)) : Numbers(op.output.block_count(1), -HUGE_VAL);
    const Numbers table = params.has_key_rows ? read_input(tested, key_rows_input(op)) : Numbers();

    Numbers results(op.output.count());
    for (std::int64_t row = 0; row < op.output.block_count(1); ++row) {
        const std::int64_t batch = row / queries / heads;
        const std::int64_t head = row / queries % heads;
        const auto key_row = [&](std::int64_t key) {
            const std::int64_t holder = table.empty() ? batch : static_cast<std::int64_t>(table[batch * keys + key]);
            return (holder * kv_heads + head / (heads / kv_heads)) * keys + key;
        };
        Numbers scores(keys);
        for (std::int64_t key = 0; key < keys; ++key) {
            double score = 0;
            for (std::int64_t i = 0; i < depth; ++i)
                score += params.scale * q[row * depth + i] * k[key_row(key) * depth + i];
            if (params.soft_cap != 0) score = params.soft_cap * std::tanh(score / params.soft_cap);
            const bool is_future = params.is_causal && key > params.past + row % queries;
            const double added = slope(params.max_bias, head, heads) * mask[row * keys + key];
            const bool is_masked_out = added < -1e30 || (added <= -1e4 && !std::isfinite(score));
            scores[key] = is_future ? -HUGE_VAL : is_masked_out ? added : score + added;
        }
        const double largest = std::max(std::ranges::max(scores), sinks[row]);
        if (largest == -HUGE_VAL) continue;
        double total = std::exp(sinks[row] - largest);
        for (double& score : scores) total += score = std::exp(score - largest);
        for (std::int64_t key = 0; key < keys; ++key) {
            for (std::int64_t i = 0; scores[key] != 0 && i < width; ++i)
                results[row * width + i] += scores[key] / total * v[key_row(key) * width + i];
        }
    }
    return results;
}

}  // namespace keel::test
