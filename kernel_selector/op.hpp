// The description of one step of work, which the OpenCL kernels, the fallback and oneDNN all read.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/view.hpp"
#include "kernel_selector/attention_op.hpp"
#include "kernel_selector/block_float_op.hpp"
#include "kernel_selector/contract.hpp"
#include "kernel_selector/expression.hpp"
#include "kernel_selector/sequence_op.hpp"
#include "kernel_selector/weight_layout.hpp"
#include "kernel_selector/window_op.hpp"

namespace keel {

/// Beside each kind are its inputs and its output. All views of an op are already broadcast to the same `...`.
enum class OpKind {
    fully_connected,  ///< [..., K] and packed weights -> [..., N], with an epilogue
    gemm,             ///< [..., M, K], [..., K, N] -> [..., M, N], with an epilogue
    softmax,          ///< [..., L], an optional mask [..., L], optional sinks [..., 1] -> [..., L]
    norm,             ///< [..., L] -> [..., L], with an epilogue
    reduce,           ///< [..., reduced axes] -> [...]
    gather,           ///< data [...] at index 0 of the gathered axis, indices [...] -> [...]
    embedding,        ///< indices [..., 1] and packed weights -> [..., K]
    copy,             ///< [...] -> [...], as an expression of one operand
    elementwise,      ///< the operands of the expression -> [...]
    attention,        ///< see attention_op.hpp
    rope,             ///< see attention_op.hpp
    convolution,      ///< see window_op.hpp
    pooling,          ///< see window_op.hpp
    resample,         ///< see window_op.hpp
    argmax,           ///< see sequence_op.hpp
    top_k,            ///< see sequence_op.hpp
    scan,             ///< see sequence_op.hpp
    scatter,          ///< see sequence_op.hpp
    block_float,      ///< see block_float_op.hpp
};
std::string_view to_string(OpKind kind);
std::optional<OpKind> parse_op_kind(std::string_view name);
std::vector<OpKind> all_op_kinds();

struct MatmulParams {
    /// Constants are never narrowed.
    bool left_is_constant = false;
    bool right_is_constant = false;

    /// A fully connected op can first norm its rows, by KernelDesc::norm. A gain and a bias [..., K] follow input 0.
    bool normalises = false;
    bool has_gain = false;
    bool has_bias = false;

    /// The weights are this many matrices of N columns, in whole tiles. The epilogue reads a result of each.
    int results = 1;

    /// With experts, the op's last own input [..., 1, 1] gives the right operand of each batch, and -1 gives zeros.
    std::int64_t experts = 0;
    std::int64_t expert_bytes = 0;  ///< from one to the next

    bool operator==(const MatmulParams&) const = default;
};

/// logit = scale * x + slope(head) * mask.
struct SoftmaxParams {
    float scale = 1;
    bool has_mask = false;
    bool has_sinks = false;
    float max_bias = 0;  ///< above 0, it gives ALiBi slopes. Heads are the third axis from the end
    bool operator==(const SoftmaxParams&) const = default;
};

struct NormParams {
    float epsilon = 0;
    bool subtract_mean = true;
    bool epsilon_inside_root = true;
    bool operator==(const NormParams&) const = default;
};

enum class Reduction { sum, mean, product, minimum, maximum, l1, l2 };

struct ReduceParams {
    Reduction reduction = Reduction::sum;
    bool operator==(const ReduceParams&) const = default;
};

/// A negative index counts from the end. One that is still outside the axis is an error.
struct GatherParams {
    std::int64_t axis_size = 0;
    std::int64_t axis_stride = 0;
    std::int64_t first_held = 0;  ///< where an embedding's weights are a piece of a table of `axis_size` rows
    bool operator==(const GatherParams&) const = default;
};

struct KernelDesc {
    OpKind kind = OpKind::elementwise;
    std::vector<TensorView> inputs;  ///< the op's own, then the operands of `expression`
    TensorView output;
    Promise promise;
    Expression expression;
    WeightLayout weights;
    MatmulParams matmul;
    SoftmaxParams softmax;
    NormParams norm;
    ReduceParams reduce;
    GatherParams gather;
    AttentionParams attention;
    Pairing pairing = Pairing::none;
    RowIndex row_index = RowIndex::none;
    WindowParams window;
    SequenceParams sequence;
    BlockFloatParams block_float;

    bool is_matmul() const { return kind == OpKind::fully_connected || kind == OpKind::gemm; }
    std::int64_t table_rows() const { return gather.axis_size != 0 ? gather.axis_size : weights.columns; }
    bool has_weights() const { return weights.columns != 0; }

    /// Whether `acc` and `src` apply.
    bool sums_products() const { return is_matmul() || kind == OpKind::attention || kind == OpKind::convolution; }
    std::size_t first_operand() const { return inputs.size() - static_cast<std::size_t>(expression.operand_count()); }

    /// The size by which variants divide the work: the rows of a matmul, or the length of a row that is summed.
    std::int64_t selection_size() const;

    bool operator==(const KernelDesc&) const = default;
};

/// The same work in as few axes as its views allow.
KernelDesc with_merged_axes(KernelDesc op);

/// The norm that a fully connected op starts with, as an op of its own with a dense f32 output.
KernelDesc norm_prologue(const KernelDesc& op);

/// Where the optional inputs of attention lie.
inline constexpr std::size_t cos_input = 3;
inline constexpr std::size_t sin_input = 4;
inline std::size_t sinks_input(const KernelDesc& op) {
    return op.pairing == Pairing::none ? cos_input : sin_input + 1;
}
inline std::size_t key_rows_input(const KernelDesc& op) {
    return op.first_operand() - 1;
}

/// The input of a reduction as two views: the axes that stay, and those that are reduced, with offset 0.
std::pair<TensorView, TensorView> split_reduced_axes(const KernelDesc& op);

/// The result of a reduction over nothing. For integers, an infinity stands for the end of the type's range.
float neutral_value(Reduction reduction, ElementType type);

/// The cause that every device gives for an index outside its axis.
std::string index_error(const KernelDesc& op);

}  // namespace keel
