#include "kernel_selector/op.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

namespace keel {
namespace {

constexpr std::array<std::string_view, 19> kind_names = {
    "fully_connected", "gemm", "softmax",     "norm",    "reduce",   "gather", "embedding", "copy", "elementwise",
    "attention",       "rope", "convolution", "pooling", "resample", "argmax", "top_k",     "scan", "scatter",
    "block_float"};

}  // namespace

std::string_view to_string(OpKind kind) {
    return kind_names[static_cast<std::size_t>(kind)];
}

std::vector<OpKind> all_op_kinds() {
    std::vector<OpKind> kinds;
    for (std::size_t i = 0; i < kind_names.size(); ++i) kinds.push_back(static_cast<OpKind>(i));
    return kinds;
}

std::optional<OpKind> parse_op_kind(std::string_view name) {
    if (name == "fc" || name == "fc_bf_tiled") return OpKind::fully_connected;
    for (const OpKind kind : all_op_kinds()) {
        if (to_string(kind) == name) return kind;
    }
    return std::nullopt;
}

std::int64_t KernelDesc::selection_size() const {
    switch (kind) {
        case OpKind::fully_connected: return matmul.experts != 0 ? output.inner_size(1) : output.block_count(1);
        case OpKind::gemm:
        case OpKind::attention: return output.inner_size(1);
        case OpKind::argmax:
        case OpKind::top_k: return inputs[0].inner_size();
        case OpKind::reduce: return output.count() == 0 ? 0 : inputs[0].count() / output.count();
        default: return output.inner_size();
    }
}

KernelDesc with_merged_axes(KernelDesc op) {
    std::vector<TensorView*> views = {&op.output};
    for (TensorView& input : op.inputs) views.push_back(&input);
    switch (op.kind) {
        case OpKind::gemm: merge_axes(views, 2); break;
        case OpKind::softmax: merge_axes(views, op.softmax.max_bias > 0 ? 3 : 1); break;
        case OpKind::fully_connected: merge_axes(views, op.matmul.experts != 0 ? 2 : 1); break;
        case OpKind::norm:
        case OpKind::embedding: merge_axes(views, 1); break;
        case OpKind::gather:
        case OpKind::copy:
        case OpKind::elementwise: merge_axes(views, 0); break;
        default: break;
    }
    return op;
}

KernelDesc norm_prologue(const KernelDesc& op) {
    KernelDesc norm{.kind = OpKind::norm,
                    .inputs = {op.inputs.begin(), op.inputs.begin() + static_cast<std::ptrdiff_t>(op.first_operand())},
                    .output = TensorView::dense(ElementType::f32, op.inputs[0].sizes),
                    .norm = op.norm};
    Expression& affine = norm.expression;
    int value = affine.add({.op = ScalarOp::result});
    if (op.matmul.has_gain) value = affine.apply(ScalarOp::multiply, {value, affine.operand(0)});
    if (op.matmul.has_bias) affine.apply(ScalarOp::add, {value, affine.operand(op.matmul.has_gain ? 1 : 0)});
    return norm;
}

std::pair<TensorView, TensorView> split_reduced_axes(const KernelDesc& op) {
    const TensorView& input = op.inputs[0];
    const auto kept_rank = static_cast<std::ptrdiff_t>(op.output.rank());
    const auto head = [&](const Shape& axes) { return Shape(axes.begin(), axes.begin() + kept_rank); };
    const auto tail = [&](const Shape& axes) { return Shape(axes.begin() + kept_rank, axes.end()); };
    TensorView reduced{input.type, tail(input.sizes), tail(input.strides)};
    merge_axes({&reduced}, 0);
    return {{input.type, head(input.sizes), head(input.strides), input.offset}, reduced};
}

float neutral_value(Reduction reduction, ElementType type) {
    const bool is_truth = type == ElementType::boolean;
    switch (reduction) {
        case Reduction::product: return 1;
        case Reduction::minimum: return is_truth ? 1 : std::numeric_limits<float>::infinity();
        case Reduction::maximum: return is_truth ? 0 : -std::numeric_limits<float>::infinity();
        default: return 0;
    }
}

std::string index_error(const KernelDesc& op) {
    const std::int64_t size = op.kind == OpKind::embedding ? op.table_rows()
                              : op.is_matmul()             ? op.matmul.experts
                                                           : op.gather.axis_size;
    return fmt::format("an index is outside the axis of size {}", size);
}

}  // namespace keel
