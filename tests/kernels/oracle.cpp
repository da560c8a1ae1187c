#include "tests/kernels/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/elements.hpp"

namespace keel::test {
namespace {

using check::Case;
using Numbers = std::vector<double>;

double element(ElementType type, const std::byte* data, std::int64_t index) {
    return is_integer(type) ? static_cast<double>(load_integer(type, data, index)) : load_float(type, data, index);
}

void quantise_row(std::span<double> row, const Arithmetic& arithmetic) {
    for (std::size_t first = 0; first < row.size(); first += arithmetic.activation_group) {
        const auto group = row.subspan(first, std::min<std::size_t>(arithmetic.activation_group, row.size() - first));
        double bound = arithmetic.types.src == Precision::q4 ? 7 : 127;
        double largest = 0;
        for (const double x : group) largest = std::max(largest, std::fabs(x));
        int votes = 0;
        for (const double x : group) votes += x == 0 ? 0 : 32 * std::fabs(x) < largest ? 1 : -1;
        if (arithmetic.refinement == Refinement::all || (arithmetic.refinement == Refinement::outliers && votes >= 0))
            bound *= 128;
        const double scale =
            arithmetic.shared_exponents ? std::exp2(std::floor(std::log2(largest))) * 2 / (bound + 1) : largest / bound;
        for (double& x : group) x = scale == 0 ? 0 : std::clamp(std::nearbyint(x / scale), -bound, bound) * scale;
    }
}

void normalise_rows(Numbers& values, std::int64_t length, const NormParams& params) {
    for (std::int64_t first = 0; first < std::ssize(values); first += length) {
        const auto row = std::span(values).subspan(first, length);
        const double mean =
            params.subtract_mean ? std::reduce(row.begin(), row.end()) / static_cast<double>(length) : 0;
        for (double& x : row) x -= mean;
        const double variance =
            std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / static_cast<double>(length);
        for (double& x : row)
            x /= params.epsilon_inside_root ? std::sqrt(variance + params.epsilon)
                                            : std::sqrt(variance) + params.epsilon;
    }
}

Numbers activations(const Case& tested) {
    const MatmulParams& params = tested.op.matmul();
    Numbers rows = read_input(tested, 0);
    if (params.normalises) normalise_rows(rows, tested.op.inputs[0].inner_size(), params.norm);
    if (params.has_gain) std::ranges::transform(rows, read_input(tested, 1), rows.begin(), std::multiplies());
    if (params.has_bias)
        std::ranges::transform(rows, read_input(tested, params.has_gain ? 2 : 1), rows.begin(), std::plus());
    return rows;
}

/// [experts, N, K]
Numbers read_experts(const Case& tested) {
    const TensorView& right = tested.op.inputs[1];
    return decode_blocks(right.type, tested.inputs[1].data() + right.offset,
                         tested.op.experts() * right.inner_size(1) * right.inner_size());
}

Numbers matmul(const Case& tested, const Arithmetic& arithmetic) {
    const bool packed = tested.op.has_weights();
    const std::int64_t depth = tested.op.inputs[0].inner_size();
    const std::int64_t columns = tested.op.output.inner_size();
    const std::int64_t count = tested.op.output.count();
    Numbers left = activations(tested);
    const std::int64_t experts = tested.op.experts();
    const Numbers right = packed         ? dequantise(tested.weights)
                          : experts != 0 ? read_experts(tested)
                                         : read_input(tested, 1);
    const Numbers ids = experts != 0 ? read_input(tested, tested.inputs.size() - 1) : Numbers();
    Numbers results(count * tested.op.results());
    for (std::int64_t row = 0; row < count / columns; ++row) {
        if (is_quantised(arithmetic.types.src)) quantise_row(std::span(left).subspan(row * depth, depth), arithmetic);
        const std::int64_t batch = row / tested.op.output.inner_size(1);
        const auto expert = static_cast<std::int64_t>(experts != 0 ? ids[batch] : 0);
        for (std::int64_t n = 0; expert >= 0 && n < columns * tested.op.results(); ++n) {
            double& sum = results[n / columns * count + row * columns + n % columns];
            for (std::int64_t k = 0; k < depth; ++k)
                sum += left[row * depth + k] * right[packed || experts != 0 ? (expert * columns + n) * depth + k
                                                                            : (batch * depth + k) * columns + n];
        }
    }
    return results;
}

Numbers softmax(const Case& tested) {
    const KernelDesc& op = tested.op;
    const std::int64_t length = op.output.inner_size();
    Numbers values = read_input(tested, 0);
    const Numbers mask = op.softmax().has_mask ? read_input(tested, 1) : Numbers(values.size());
    const Numbers sinks =
        op.softmax().has_sinks ? read_input(tested, op.inputs.size() - 1) : Numbers(values.size(), -HUGE_VAL);
    for (std::int64_t row = 0; row < std::ssize(values) / length; ++row) {
        const std::int64_t heads = op.output.inner_size(2);
        const double head_slope = slope(op.softmax().max_bias, row / op.output.inner_size(1) % heads, heads);
        double sum = std::exp(sinks[row]);
        for (std::int64_t i = row * length; i < (row + 1) * length; ++i)
            sum += values[i] = std::exp(op.softmax().scale * values[i] + head_slope * mask[i]);
        for (std::int64_t i = row * length; i < (row + 1) * length; ++i) values[i] = sum == 0 ? 0 : values[i] / sum;
    }
    return values;
}

Numbers norm(const Case& tested) {
    Numbers values = read_input(tested, 0);
    normalise_rows(values, tested.op.output.inner_size(), tested.op.norm());
    return values;
}

double reduce_run(Reduction reduction, std::span<const double> run) {
    if (std::ranges::any_of(run, [](double x) { return std::isnan(x); })) return NAN;
    switch (reduction) {
        case Reduction::sum: return std::reduce(run.begin(), run.end());
        case Reduction::mean: return std::reduce(run.begin(), run.end()) / static_cast<double>(run.size());
        case Reduction::product: return std::reduce(run.begin(), run.end(), 1.0, std::multiplies());
        case Reduction::minimum: return std::ranges::min(run);
        case Reduction::maximum: return std::ranges::max(run);
        case Reduction::l1:
            return std::accumulate(run.begin(), run.end(), 0.0,
                                   [](double sum, double x) { return sum + std::fabs(x); });
        default: return std::sqrt(std::inner_product(run.begin(), run.end(), run.begin(), 0.0));
    }
}

Numbers reduce(const Case& tested) {
    const Numbers values = read_input(tested, 0);
    Numbers results(tested.op.output.count());
    const std::size_t length = values.size() / results.size();
    for (std::size_t i = 0; i < results.size(); ++i) {
        const double result = reduce_run(tested.op.reduce().reduction, std::span(values).subspan(i * length, length));
        results[i] = is_integer(tested.op.output.type) ? std::trunc(result) : result;
    }
    return results;
}

std::int64_t position(double index, std::int64_t size) {
    return (static_cast<std::int64_t>(index) + size) % size;
}

Numbers gather(const Case& tested) {
    const TensorView& data = tested.op.inputs[0];
    Numbers values = read_input(tested, 1);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const std::int64_t along = position(values[i], tested.op.indexed_axis().size) * tested.op.indexed_axis().stride;
        values[i] = element(data.type, tested.inputs[0].data(), data.block_offset(i, 0) + along);
    }
    return values;
}

Numbers embedding(const Case& tested) {
    const Numbers table = dequantise(tested.weights);
    const std::int64_t depth = tested.op.output.inner_size();
    Numbers results;
    for (const double index : read_input(tested, 0)) {
        const auto row = table.begin() + position(index, tested.weights.codes.sizes[0]) * depth;
        results.insert(results.end(), row, row + depth);
    }
    return results;
}

Numbers own_results(const Case& tested, const Arithmetic& arithmetic) {
    switch (tested.op.kind()) {
        case OpKind::fully_connected:
        case OpKind::gemm: return matmul(tested, arithmetic);
        case OpKind::softmax: return softmax(tested);
        case OpKind::norm: return norm(tested);
        case OpKind::reduce: return reduce(tested);
        case OpKind::gather: return gather(tested);
        case OpKind::embedding: return embedding(tested);
        case OpKind::attention: return attention_oracle(tested);
        case OpKind::rope: return rope_oracle(tested);
        case OpKind::convolution: return convolution_oracle(tested);
        case OpKind::integer_convolution: return integer_convolution_oracle(tested);
        case OpKind::code_range: return code_range_oracle(tested);
        case OpKind::pooling: return pooling_oracle(tested);
        case OpKind::resample: return resample_oracle(tested);
        case OpKind::grid_sample: return grid_sample_oracle(tested);
        case OpKind::region_sampling: return region_sampling_oracle(tested);
        case OpKind::suppression: return suppression_oracle(tested);
        case OpKind::argmax: return argmax_oracle(tested);
        case OpKind::top_k: return top_k_oracle(tested);
        case OpKind::scan: return scan_oracle(tested);
        case OpKind::search: return search_oracle(tested);
        case OpKind::segment: return segment_oracle(tested);
        case OpKind::sinkhorn: return sinkhorn_oracle(tested);
        case OpKind::triangular_solve: return triangular_solve_oracle(tested);
        case OpKind::recurrence: return recurrence_oracle(tested);
        case OpKind::rnn: return rnn_oracle(tested);
        case OpKind::dft: return dft_oracle(tested);
        case OpKind::random_bits: return random_bits_oracle(tested);
        case OpKind::ctc_loss: return ctc_loss_oracle(tested);
        case OpKind::scatter: return scatter_oracle(tested);
        case OpKind::block_float: return block_float_oracle(tested);
        default: return Numbers(tested.op.output.count());
    }
}

}  // namespace

Numbers dequantise(const cpu::WeightSource& source) {
    if (is_block(source.codes.type)) return decode_blocks(source.codes.type, source.data, source.codes.count());
    Numbers weights(source.codes.count());
    for (std::size_t i = 0; i < weights.size(); ++i) {
        const std::size_t group = i / source.codes.sizes[2];
        const double zero = source.zeros.empty() ? 0 : source.zeros[group];
        weights[i] = (element(source.codes.type, source.data, static_cast<std::int64_t>(i)) - zero) *
                     (source.scales.empty() ? 1 : source.scales[group]);
    }
    return weights;
}

double slope(double max_bias, std::int64_t head, std::int64_t heads) {
    if (max_bias == 0) return 1;
    double power = 1;
    while (power * 2 <= static_cast<double>(heads)) power *= 2;
    const auto h = static_cast<double>(head);
    return h < power ? std::pow(2, -max_bias * (h + 1) / power)
                     : std::pow(2, -max_bias * (2 * (h - power) + 1) / (2 * power));
}

Numbers read_input(const Case& tested, std::size_t input) {
    const TensorView& view = tested.op.inputs[input];
    if (is_block(view.type)) return decode_blocks(view.type, tested.inputs[input].data() + view.offset, view.count());
    Numbers values(view.count());
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = element(view.type, tested.inputs[input].data(), view.block_offset(i, 0));
    return values;
}

Numbers oracle(const Case& tested, const Arithmetic& arithmetic) {
    if (!tested.expected.empty()) return tested.expected;
    Numbers results = own_results(tested, arithmetic);
    // The expression of attention is its mask.
    if (tested.op.kind() != OpKind::attention) results = apply_expression(tested, results);
    results.resize(tested.op.output.count());
    for (double& value : results)
        value = is_float(tested.op.output.type) && !is_block(tested.op.output.type)
                    ? round_to_type(tested.op.output.type, value)
                    : value;
    return results;
}

}  // namespace keel::test
