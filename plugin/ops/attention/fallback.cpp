// Attention, one query at a time.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/cache_rows.hpp"
#include "backends/cpu/fallback.hpp"
#include "ops/rope/fallback.hpp"

namespace keel::cpu::attention_fallback {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// Exporters also mask with -10000 or the lowest half, which a finite score can outweigh.
constexpr float absorbs_non_finite_score = -1e4F;

/// One head of the output. It holds its K and V as floats, and one row of scores.
class Head {
public:
    Head(const KernelDesc& op, const Pointers& pointers, std::int64_t index)
        : op_(op),
          pointers_(pointers),
          arithmetic_(float_arithmetic(op)),
          index_(index),
          key_count_(op.inputs[1].sizes[2]),
          keys_(load_rows(1)),
          values_(load_rows(2)),
          slope_(alibi_slope(index % op.output.sizes[1], op.output.sizes[1], op.attention().max_bias)) {
        if (arithmetic_.types.acc == Precision::f16) slope_ = round_to_f16(slope_);
    }

    void write_query(std::int64_t query) const {
        const std::int64_t row = index_ * op_.output.sizes[2] + query;
        const std::vector<float> scores = score(row, query);
        float sink = minus_infinity;
        if (op_.attention().has_sinks)
            load_row(op_.inputs[sinks_input(op_)], pointers_.inputs[sinks_input(op_)], row, &sink);
        float maximum = sink;
        for (const float x : scores) maximum = x > maximum ? x : maximum;
        if (maximum == minus_infinity) maximum = 0;

        const Precision src = is_quantised(arithmetic_.types.src) ? Precision::f16 : arithmetic_.types.src;
        const std::int64_t length = op_.output.inner_size();
        double total = std::exp(sink - maximum);
        std::vector<float> sums(length);
        for (std::int64_t key = 0; key < key_count_; ++key) {
            const float weight = std::exp(scores[key] - maximum);
            if (weight == 0) continue;
            total += weight;
            const float rounded = pointers_.stages.round(Stage::source, src, weight);
            for (std::int64_t i = 0; i < length; ++i) sums[i] = accumulate(sums[i], rounded, values_[key * length + i]);
        }
        for (float& x : sums)
            x = total == 0 ? 0 : pointers_.stages.store(arithmetic_.types.store, static_cast<float>(x / total));
        store_cache_row(op_.output, pointers_.output, row, sums);
    }

private:
    float accumulate(float sum, float a, float b) const {
        return arithmetic_.types.acc == Precision::f32
                   ? sum + a * b
                   : pointers_.stages.accumulate(arithmetic_.types.acc, sum, std::fma(a, b, sum));
    }

    std::vector<float> load_rows(std::size_t input) const {
        TensorView view = op_.inputs[input];
        const std::int64_t heads = op_.output.sizes[1];
        const std::int64_t length = view.inner_size();
        const std::int64_t batch_stride = view.strides[0];
        view = view.sliced(1, index_ % heads / (heads / view.sizes[1]), 1).sliced(0, 0, 1);
        const std::int64_t start = view.offset;
        std::vector<float> rows(key_count_ * length);
        for (std::int64_t key = 0; key < key_count_; ++key) {
            view.offset = start + batch_of(key) * batch_stride;
            load_cache_row(view, pointers_.inputs[input], key, std::span(rows).subspan(key * length, length));
        }
        return rows;
    }

    std::int64_t batch_of(std::int64_t key) const {
        const std::int64_t batch = index_ / op_.output.sizes[1];
        if (!op_.attention().has_key_rows) return batch;
        const TensorView& table = op_.inputs[key_rows_input(op_)];
        return load_integer(table.type, pointers_.inputs[key_rows_input(op_)], table.block_offset(batch, 1) + key);
    }

    /// As numbers to add.
    std::vector<float> mask_of(std::int64_t row) const {
        std::vector<float> mask(key_count_);
        if (op_.expression.terms.empty()) return mask;
        KernelDesc reader{.output = TensorView::dense(ElementType::f32, {key_count_}),
                          .promise = op_.promise,
                          .expression = op_.expression};
        Pointers pointers{.output = reinterpret_cast<std::byte*>(mask.data())};
        for (std::size_t input = op_.first_operand(); input < op_.inputs.size(); ++input) {
            const TensorView& view = op_.inputs[input];
            reader.inputs.push_back({view.type, {key_count_}, {view.inner_stride()}, view.block_offset(row, 1)});
            pointers.inputs.push_back(pointers_.inputs[input]);
        }
        run(reader, {}, pointers);
        if (op_.expression.terms.back().type != ElementType::boolean) return mask;
        for (float& x : mask) x = x != 0 ? 0 : minus_infinity;
        return mask;
    }

    std::vector<float> score(std::int64_t row, std::int64_t query) const {
        const AttentionParams& params = op_.attention();
        const std::int64_t length = op_.inputs[0].inner_size();
        std::vector<float> q(length);
        load_row(op_.inputs[0], pointers_.inputs[0], row, q.data());
        rotate_row(op_, pointers_, cos_input, row, q);
        convert_source(q, arithmetic_, pointers_.stages);

        std::vector<float> scores = mask_of(row);
        for (std::int64_t key = 0; key < key_count_; ++key) {
            if (params.is_causal && key > params.past + query) scores[key] = minus_infinity;
            if (scores[key] == minus_infinity) continue;
            float dot = 0;
            for (std::int64_t i = 0; i < length; ++i) dot = accumulate(dot, q[i], keys_[key * length + i]);
            dot *= params.scale;
            if (params.soft_cap != 0) dot = params.soft_cap * std::tanh(dot / params.soft_cap);
            const float added = slope_ * scores[key];
            const bool is_absorbed =
                scores[key] < absorbs_any_score || (added <= absorbs_non_finite_score && !std::isfinite(dot));
            scores[key] = (is_absorbed ? 0 : dot) + added;
        }
        return scores;
    }

    const KernelDesc& op_;
    const Pointers& pointers_;
    Arithmetic arithmetic_;
    std::int64_t index_;
    std::int64_t key_count_;
    std::vector<float> keys_;
    std::vector<float> values_;
    float slope_;
};

void attention(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const std::int64_t queries = op.output.sizes[2];
    const std::int64_t cost = queries * op.inputs[1].sizes[2] * (op.inputs[0].inner_size() + op.output.inner_size());
    for_each_index(op.output.block_count(2), cost, [&](std::int64_t index) {
        const Head head(op, pointers, index);
        for (std::int64_t query = 0; query < queries; ++query) head.write_query(query);
    });
}

const Registered<Fallback> registered(OpKind::attention, {.run = attention});

}  // namespace
}  // namespace keel::cpu::attention_fallback
