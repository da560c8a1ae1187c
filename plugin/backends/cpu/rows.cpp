// The ops that normalise each row: softmax and the norms.
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "backends/cpu/ops.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();
constexpr std::int64_t cost_of_an_element = 16;

std::vector<float> map_rows(const KernelDesc& op, const Pointers& pointers,
                            const std::function<void(std::int64_t, std::span<float>)>& body) {
    const std::int64_t length = op.output.inner_size();
    std::vector<float> results(op.output.count());
    parallel_for(op.output.block_count(1), length * cost_of_an_element, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t row = begin; row < end; ++row) {
            const std::span<float> values(results.data() + row * length, static_cast<std::size_t>(length));
            load_row(op.inputs[0], pointers.inputs[0], row, values.data());
            body(row, values);
        }
    });
    return results;
}

}  // namespace

float alibi_slope(std::int64_t head, std::int64_t heads, float max_bias) {
    if (max_bias <= 0) return 1;
    const auto index = static_cast<double>(head);
    const auto power_of_two = static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(heads)));
    const double steps = index < power_of_two ? index + 1 : index - power_of_two + 0.5;
    return static_cast<float>(std::exp2(-max_bias * steps / power_of_two));
}

std::vector<float> softmax(const KernelDesc& op, const Pointers& pointers) {
    return map_rows(op, pointers, [&](std::int64_t row, std::span<float> values) {
        for (float& x : values) x *= op.softmax().scale;
        if (op.softmax().has_mask) {
            std::vector<float> mask(values.size());
            load_row(op.inputs[1], pointers.inputs[1], row, mask.data());
            const std::int64_t heads = op.output.inner_size(2);
            const float slope = alibi_slope(row / op.output.inner_size(1) % heads, heads, op.softmax().max_bias);
            for (std::size_t i = 0; i < values.size(); ++i) values[i] += slope * mask[i];
        }
        float sink = minus_infinity;
        if (op.softmax().has_sinks) load_row(op.inputs.back(), pointers.inputs.back(), row, &sink);

        float maximum = sink;
        for (const float x : values) maximum = x > maximum ? x : maximum;
        if (maximum == minus_infinity) maximum = 0;
        for (float& x : values) x = std::exp(x - maximum);
        const double sum = std::accumulate(values.begin(), values.end(), double{std::exp(sink - maximum)});
        for (float& x : values) x = sum == 0 ? 0 : static_cast<float>(x / sum);
    });
}

std::vector<float> norm(const KernelDesc& op, const Pointers& pointers) {
    return map_rows(op, pointers, [&](std::int64_t, std::span<float> values) {
        const auto length = static_cast<double>(values.size());
        const double mean = op.norm().subtract_mean ? std::accumulate(values.begin(), values.end(), 0.0) / length : 0;
        double variance = 0;
        for (const float x : values) variance += (x - mean) * (x - mean) / length;
        const double deviation = op.norm().epsilon_inside_root ? std::sqrt(variance + op.norm().epsilon)
                                                               : std::sqrt(variance) + op.norm().epsilon;
        for (float& x : values) x = static_cast<float>((x - mean) / deviation);
    });
}

}  // namespace keel::cpu
