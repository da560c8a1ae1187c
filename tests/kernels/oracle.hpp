// Plain loops in double precision. They read the weights from their source, and share no arithmetic with the product.
#pragma once

#include "kernel_selector/arithmetic.hpp"
#include "ops/case.hpp"

namespace keel::test {

/// Quantised activations are part of the answer, so `arithmetic` says whether there are any.
std::vector<double> oracle(const check::Case& tested, const Arithmetic& arithmetic);

/// The own results of ops whose oracles have files of their own.
std::vector<double> attention_oracle(const check::Case& tested);
std::vector<double> rope_oracle(const check::Case& tested);
std::vector<double> convolution_oracle(const check::Case& tested);
std::vector<double> integer_convolution_oracle(const check::Case& tested);
std::vector<double> code_range_oracle(const check::Case& tested);
std::vector<double> pooling_oracle(const check::Case& tested);
std::vector<double> resample_oracle(const check::Case& tested);
std::vector<double> grid_sample_oracle(const check::Case& tested);
std::vector<double> region_sampling_oracle(const check::Case& tested);
std::vector<double> suppression_oracle(const check::Case& tested);
std::vector<double> argmax_oracle(const check::Case& tested);
std::vector<double> top_k_oracle(const check::Case& tested);
std::vector<double> scan_oracle(const check::Case& tested);
std::vector<double> search_oracle(const check::Case& tested);
std::vector<double> segment_oracle(const check::Case& tested);
std::vector<double> sinkhorn_oracle(const check::Case& tested);
std::vector<double> triangular_solve_oracle(const check::Case& tested);
std::vector<double> recurrence_oracle(const check::Case& tested);
std::vector<double> rnn_oracle(const check::Case& tested);
std::vector<double> dft_oracle(const check::Case& tested);
std::vector<double> random_bits_oracle(const check::Case& tested);
std::vector<double> ctc_loss_oracle(const check::Case& tested);
std::vector<double> scatter_oracle(const check::Case& tested);
std::vector<double> block_float_oracle(const check::Case& tested);

/// The case's weights as [N, K].
std::vector<double> dequantise(const cpu::WeightSource& source);

/// The first `count` elements of dense rows of one of ggml's types.
std::vector<double> decode_blocks(ElementType type, const std::byte* data, std::int64_t count);

/// Applies the op's expression to its own results, if it has any.
std::vector<double> apply_expression(const check::Case& tested, std::vector<double> results);

/// An input's elements in order.
std::vector<double> read_input(const check::Case& tested, std::size_t input);

/// An input's elements after the op's rotary embedding, whose cos is input `cos`.
std::vector<double> read_rotated(const check::Case& tested, std::size_t input, std::size_t cos);

double slope(double max_bias, std::int64_t head, std::int64_t heads);

/// To the nearest value of a float type.
double round_to_type(ElementType type, double value);

}  // namespace keel::test
