// The parts of the fallback.
#pragma once

#include <span>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu {

/// Reads one row of a view as floats.
void load_row(const TensorView& view, const std::byte* data, std::int64_t row, float* values);

/// Writes the whole output through the op's expression. `results` are the op's own, dense, where it has any.
/// An op with two results gives all of the first, and then all of the second.
void write_output(const KernelDesc& op, const Pointers& pointers, const float* results);

/// Replaces a group of activations with their codes, and gives their scale.
float quantise_group(std::span<float> values, const Arithmetic& arithmetic = {}, Stages stages = {});

/// From the bits of a finite magnitude, and so -127 for one that is subnormal.
int shared_exponent(float largest);

/// Rounds one row of activations as the float path's `src` says.
void convert_source(std::span<float> row, const Arithmetic& arithmetic, Stages stages);

/// Applies the rotary embedding of an op whose inputs `cos` and `cos` + 1 are its tables.
void rotate_row(const KernelDesc& op, const Pointers& pointers, std::size_t cos, std::int64_t row,
                std::span<float> values);

/// A negative index counts from the end.
std::int64_t checked_index(const KernelDesc& op, std::int64_t index, std::int64_t size);

float alibi_slope(std::int64_t head, std::int64_t heads, float max_bias);

/// Each of these gives the op's own results, dense.
std::vector<float> matmul(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers);
std::vector<float> softmax(const KernelDesc& op, const Pointers& pointers);
std::vector<float> norm(const KernelDesc& op, const Pointers& pointers);
std::vector<float> embedding(const KernelDesc& op, const Pointers& pointers);

/// These write the output themselves.
void integer_gemm(const KernelDesc& op, const Pointers& pointers);
void reduce(const KernelDesc& op, const Pointers& pointers);
void gather(const KernelDesc& op, const Pointers& pointers);
void attention(const KernelDesc& op, const Pointers& pointers);
void rope(const KernelDesc& op, const Pointers& pointers);
void convolution(const KernelDesc& op, const Pointers& pointers);
void pooling(const KernelDesc& op, const Pointers& pointers);
void resample(const KernelDesc& op, const Pointers& pointers);
void argmax(const KernelDesc& op, const Pointers& pointers);
void top_k(const KernelDesc& op, const Pointers& pointers);
void scan(const KernelDesc& op, const Pointers& pointers);
void scatter(const KernelDesc& op, const Pointers& pointers);
void block_float(const KernelDesc& op, const Pointers& pointers);

}  // namespace keel::cpu
