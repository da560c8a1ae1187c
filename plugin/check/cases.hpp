// The cases that every variant must pass.
#pragma once

#include "check/case.hpp"

namespace keel::check {

/// With a shape, only random cases of that shape: M,N,K for matmuls, queries,keys,head for attention, and rows,length
/// for the other ops.
std::vector<Case> cases_for(OpKind kind, const Shape& shape = {});

/// Weights of at most about 1 in magnitude.
void set_random_weights(Case& made, const WeightFormat& format, std::int64_t columns, std::int64_t depth);

/// K is rounded up to whole groups.
Case random_fully_connected(const WeightFormat& format, Shape shape, const Promise& promise, Layout layout);
Case random_gemm(const Shape& batch, const Shape& shape, Layout left, Layout right,
                 ElementType right_type = ElementType::f32, const Promise& promise = {});
Case random_softmax(const Shape& shape, Layout layout, ElementType type = ElementType::f32);

/// What a random case of attention has, beyond its queries, keys and head size.
struct AttentionForm {
    std::int64_t batch = 1;
    std::int64_t heads = 1;
    std::int64_t kv_heads = 1;
    std::int64_t value_size = 0;  ///< 0 is that of the keys
    ElementType key_type = ElementType::f32;
    ElementType value_type = ElementType::f32;
    Layout layout = Layout::padded;
    AttentionParams params;  ///< but for the scale
    Pairing pairing = Pairing::none;
};
Case random_attention(const std::string& name, const Shape& shape, const AttentionForm& form);

/// The promise that a node gets from these properties and no contract of its own.
Promise promise_for(std::optional<ElementType> weights, const PrecisionSettings& settings = {},
                    const Contract& stated = {});
inline constexpr PrecisionSettings half_gpu = {.hint = Precision::f16, .narrowest = true};

void add_fully_connected_cases(std::vector<Case>& cases, const Shape& shape);
void add_gemm_cases(std::vector<Case>& cases, const Shape& shape);
void add_hard_fully_connected_cases(std::vector<Case>& cases);
void add_hard_gemm_cases(std::vector<Case>& cases);
void add_softmax_cases(std::vector<Case>& cases, const Shape& shape);
void add_hard_softmax_cases(std::vector<Case>& cases);
void add_norm_cases(std::vector<Case>& cases, const Shape& shape);
void add_hard_norm_cases(std::vector<Case>& cases);
void add_reduce_cases(std::vector<Case>& cases, const Shape& shape);
void add_gather_cases(std::vector<Case>& cases, const Shape& shape);
void add_embedding_cases(std::vector<Case>& cases, const Shape& shape);
void add_copy_cases(std::vector<Case>& cases, const Shape& shape);
void add_elementwise_cases(std::vector<Case>& cases, const Shape& shape);

/// These ops choose their own shapes where none is given, and then add their hard cases.
std::vector<Case> attention_cases(const Shape& shape);
std::vector<Case> rope_cases(const Shape& shape);
std::vector<Case> convolution_cases(const Shape& shape);
std::vector<Case> pooling_cases(const Shape& shape);
std::vector<Case> resample_cases(const Shape& shape);
std::vector<Case> argmax_cases(const Shape& shape);
std::vector<Case> top_k_cases(const Shape& shape);
std::vector<Case> scan_cases(const Shape& shape);
std::vector<Case> scatter_cases(const Shape& shape);
std::vector<Case> block_float_cases(const Shape& shape);

}  // namespace keel::check
