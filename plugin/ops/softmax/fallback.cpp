#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu::softmax_fallback {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

void softmax(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const SoftmaxParams& params = op.softmax();
    const std::vector<float> results = map_rows(op, pointers, [&](std::int64_t row, std::span<float> values) {
        for (float& x : values) x *= params.scale;
        if (params.has_mask) {
            std::vector<float> mask(values.size());
            load_row(op.inputs[1], pointers.inputs[1], row, mask.data());
            const std::int64_t heads = op.output.inner_size(2);
            const float slope = alibi_slope(row / op.output.inner_size(1) % heads, heads, params.max_bias);
            for (std::size_t i = 0; i < values.size(); ++i) values[i] += slope * mask[i];
        }
        float sink = minus_infinity;
        if (params.has_sinks) load_row(op.inputs.back(), pointers.inputs.back(), row, &sink);

        float maximum = sink;
        for (const float x : values) maximum = x > maximum ? x : maximum;
        if (maximum == minus_infinity) maximum = 0;
        for (float& x : values) x = std::exp(x - maximum);
        const double sum = std::accumulate(values.begin(), values.end(), double{std::exp(sink - maximum)});
        for (float& x : values) x = sum == 0 ? 0 : static_cast<float>(x / sum);
    });
    write_output(op, pointers, results.data());
}

const Registered<Fallback> registered(OpKind::softmax, {.run = softmax});

}  // namespace
}  // namespace keel::cpu::softmax_fallback
