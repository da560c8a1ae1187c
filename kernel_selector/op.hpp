// The description of one step of work, which the OpenCL kernels, the fallback and oneDNN all read.
//
// Each kind of step has a header kinds/NAME.hpp, which gives its inputs and its output and defines NameParams. The
// build lists that folder in kinds.hpp. All views of an op are already broadcast to the same `...`.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/view.hpp"
#include "kernel_selector/contract.hpp"
#include "kernel_selector/expression.hpp"
#include "kernel_selector/kinds.hpp"
#include "kernel_selector/weight_layout.hpp"

namespace keel {

enum class OpKind {
#define KEEL_ENUMERATOR(name, Params) name,
    KEEL_FOR_EACH_KIND(KEEL_ENUMERATOR)
#undef KEEL_ENUMERATOR
};
std::string_view to_string(OpKind kind);
std::optional<OpKind> parse_op_kind(std::string_view name);
std::vector<OpKind> all_op_kinds();

inline bool is_matmul(OpKind kind) {
    return kind == OpKind::fully_connected || kind == OpKind::gemm;
}

/// Whether `acc` and `src` apply.
inline bool sums_products(OpKind kind) {
    return is_matmul(kind) || kind == OpKind::attention || kind == OpKind::convolution ||
           kind == OpKind::integer_convolution;
}

/// The alternatives are in the order of OpKind.
using KernelParams = std::variant<KEEL_PARAMS_OF_KINDS>;

inline OpKind kind_of(const KernelParams& params) {
    return static_cast<OpKind>(params.index());
}
KernelParams default_params(OpKind kind);

/// A fully connected op where the right operand is packed weights, or else a GEMM.
KernelParams matmul_params(bool has_weights, const MatmulParams& params);

/// An argmax for one index, or else a top-k.
KernelParams ranking_params(std::int64_t count, const RankingParams& params);

struct KernelDesc {
    KernelParams params = ElementwiseParams{};
    std::vector<TensorView> inputs;  ///< the op's own, then the operands of `expression`
    TensorView output;
    Promise promise;
    Expression expression;
    WeightLayout weights;

    OpKind kind() const { return kind_of(params); }

    // The parameters by the name of their kind, as in `op.softmax()`. Each fails for an op of another kind.
#define KEEL_ACCESSORS(name, Params) \
    const Params& name() const;      \
    Params& name();  // NOLINT(bugprone-macro-parentheses)
    KEEL_FOR_EACH_KIND(KEEL_ACCESSORS)
#undef KEEL_ACCESSORS

    // What a few kinds share. Each fails for the others.
    const MatmulParams& matmul() const;
    MatmulParams& matmul();
    const WindowParams& window() const;
    WindowParams& window();
    const RankingParams& ranking() const;
    RankingParams& ranking();
    const IndexedAxis& indexed_axis() const;  ///< of a gather, a resample, a rope, a search or a segment
    Pairing pairing() const;                  ///< of a rope or attention

    // These answer for every kind.
    bool left_is_constant() const;
    bool right_is_constant() const;
    int results() const { return is_matmul() ? matmul().results : 1; }
    std::int64_t experts() const { return is_matmul() ? matmul().experts : 0; }
    std::int64_t expert_bytes() const { return is_matmul() ? matmul().expert_bytes : 0; }
    RowIndex row_index() const { return kind() == OpKind::rope ? rope().row_index : RowIndex::none; }
    bool is_matmul() const { return keel::is_matmul(kind()); }
    bool sums_products() const { return keel::sums_products(kind()); }
    bool has_weights() const { return weights.columns != 0; }
    std::size_t first_operand() const { return inputs.size() - static_cast<std::size_t>(expression.operand_count()); }

    /// Of an embedding.
    std::int64_t table_rows() const { return embedding().table_rows != 0 ? embedding().table_rows : weights.columns; }

    /// The size by which variants divide the work: the rows of a matmul, or the length of a row that is summed.
    std::int64_t selection_size() const;

    bool operator==(const KernelDesc&) const;
};

/// The same work in as few axes as its views allow.
KernelDesc with_merged_axes(KernelDesc op);

/// The norm that a fully connected op starts with, as an op of its own with a dense f32 output.
KernelDesc norm_prologue(const KernelDesc& op);

/// Where the optional inputs of attention lie.
inline constexpr std::size_t cos_input = 3;
inline constexpr std::size_t sin_input = 4;
inline std::size_t sinks_input(const KernelDesc& op) {
    return op.attention().pairing == Pairing::none ? cos_input : sin_input + 1;
}
inline std::size_t key_rows_input(const KernelDesc& op) {
    return op.first_operand() - 1;
}

/// The input of a reduction as two views: the axes that stay, and those that are reduced, with offset 0.
std::pair<TensorView, TensorView> split_reduced_axes(const KernelDesc& op);

/// The result of a reduction over nothing. For integers, an infinity stands for the end of the type's range.
float neutral_value(Reduction reduction, ElementType type);

/// The cause that every device gives for an index outside its axis.
std::string index_error(std::int64_t axis_size);
std::string index_error(const KernelDesc& op);

}  // namespace keel
