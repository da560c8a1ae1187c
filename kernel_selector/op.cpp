#include "kernel_selector/op.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>

#include "base/errors.hpp"

namespace keel {
namespace {

#define KEEL_NAME(name, Params) #name,
constexpr std::array kind_names = {KEEL_FOR_EACH_KIND(KEEL_NAME)};
#undef KEEL_NAME

static_assert(std::is_trivially_copyable_v<KernelParams>, "ops are copied for every plan, so parameters own no memory");

template <class Params, class Op>
auto& params_of(Op& op, std::string_view wanted) {
    auto* const params = std::get_if<Params>(&op.params);
    if (params == nullptr) fail("an op of kind {} has no parameters of {}", to_string(op.kind()), wanted);
    return *params;
}

/// `Shared` is the base of the parameters of both kinds.
template <class Shared, class First, class Second, class Op>
Shared& shared_params(Op& op, std::string_view wanted) {
    if (auto* const first = std::get_if<First>(&op.params)) return *first;
    return params_of<Second>(op, wanted);
}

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

KernelParams default_params(OpKind kind) {
#define KEEL_DEFAULT(name, Params) Params{},  // NOLINT(bugprone-macro-parentheses)
    static const std::array<KernelParams, kind_names.size()> defaults = {KEEL_FOR_EACH_KIND(KEEL_DEFAULT)};
#undef KEEL_DEFAULT
    return defaults[static_cast<std::size_t>(kind)];
}

KernelParams matmul_params(bool has_weights, const MatmulParams& params) {
    if (has_weights) return FullyConnectedParams{params};
    return GemmParams{params};
}

KernelParams ranking_params(std::int64_t count, const RankingParams& params) {
    if (count == 1) return ArgmaxParams{params};
    return TopKParams{params};
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEEL_ACCESSORS(name, Params)            \
    const Params& KernelDesc::name() const {    \
        return params_of<Params>(*this, #name); \
    }                                           \
    Params& KernelDesc::name() {                \
        return params_of<Params>(*this, #name); \
    }
// NOLINTEND(bugprone-macro-parentheses)
KEEL_FOR_EACH_KIND(KEEL_ACCESSORS)
#undef KEEL_ACCESSORS

const MatmulParams& KernelDesc::matmul() const {
    return shared_params<const MatmulParams, FullyConnectedParams, GemmParams>(*this, "a matmul");
}

MatmulParams& KernelDesc::matmul() {
    return shared_params<MatmulParams, FullyConnectedParams, GemmParams>(*this, "a matmul");
}

const RankingParams& KernelDesc::ranking() const {
    return shared_params<const RankingParams, ArgmaxParams, TopKParams>(*this, "a ranking");
}

RankingParams& KernelDesc::ranking() {
    return shared_params<RankingParams, ArgmaxParams, TopKParams>(*this, "a ranking");
}

const WindowParams& KernelDesc::window() const {
    if (kind() == OpKind::integer_convolution) return integer_convolution().window;
    return kind() == OpKind::pooling ? pooling().window : convolution().window;
}

WindowParams& KernelDesc::window() {
    if (kind() == OpKind::integer_convolution) return integer_convolution().window;
    return kind() == OpKind::pooling ? pooling().window : convolution().window;
}

const IndexedAxis& KernelDesc::indexed_axis() const {
    if (kind() == OpKind::rope) return rope().axis;
    if (kind() == OpKind::search) return search().axis;
    if (kind() == OpKind::segment) return segment().axis;
    return kind() == OpKind::resample ? resample().axis : gather().axis;
}

Pairing KernelDesc::pairing() const {
    return kind() == OpKind::attention ? attention().pairing : rope().pairing;
}

bool KernelDesc::left_is_constant() const {
    return kind() == OpKind::convolution ? convolution().left_is_constant : is_matmul() && matmul().left_is_constant;
}

bool KernelDesc::right_is_constant() const {
    return kind() == OpKind::convolution ? convolution().right_is_constant : is_matmul() && matmul().right_is_constant;
}

bool KernelDesc::operator==(const KernelDesc&) const = default;

std::int64_t KernelDesc::selection_size() const {
    switch (kind()) {
        case OpKind::fully_connected: return experts() != 0 ? output.inner_size(1) : output.block_count(1);
        case OpKind::gemm:
        case OpKind::attention: return output.inner_size(1);
        case OpKind::integer_convolution: return output.block_count(1);
        case OpKind::code_range:
        case OpKind::argmax:
        case OpKind::top_k: return inputs[0].inner_size();
        case OpKind::reduce: return output.count() == 0 ? 0 : inputs[0].count() / output.count();
        default: return output.inner_size();
    }
}

KernelDesc with_merged_axes(KernelDesc op) {
    std::vector<TensorView*> views = {&op.output};
    for (TensorView& input : op.inputs) views.push_back(&input);
    switch (op.kind()) {
        case OpKind::gemm: merge_axes(views, 2); break;
        case OpKind::softmax: merge_axes(views, op.softmax().max_bias > 0 ? 3 : 1); break;
        case OpKind::fully_connected: merge_axes(views, op.experts() != 0 ? 2 : 1); break;
        case OpKind::dft: merge_axes({&op.output, &op.inputs[DftInput::signal]}, 2); break;
        case OpKind::norm:
        case OpKind::embedding: merge_axes(views, 1); break;
        case OpKind::gather:
        case OpKind::search:
        case OpKind::segment:
        case OpKind::copy:
        case OpKind::elementwise: merge_axes(views, 0); break;
        default: break;
    }
    return op;
}

KernelDesc norm_prologue(const KernelDesc& op) {
    KernelDesc norm{.params = op.matmul().norm,
                    .inputs = {op.inputs.begin(), op.inputs.begin() + static_cast<std::ptrdiff_t>(op.first_operand())},
                    .output = TensorView::dense(ElementType::f32, op.inputs[0].sizes)};
    Expression& affine = norm.expression;
    int value = affine.add({.op = ScalarOp::result});
    if (op.matmul().has_gain) value = affine.apply(ScalarOp::multiply, {value, affine.operand(0)});
    if (op.matmul().has_bias) affine.apply(ScalarOp::add, {value, affine.operand(op.matmul().has_gain ? 1 : 0)});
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

std::string index_error(std::int64_t axis_size) {
    return fmt::format("an index is outside the axis of size {}", axis_size);
}

std::string index_error(const KernelDesc& op) {
    switch (op.kind()) {
        case OpKind::embedding: return index_error(op.table_rows());
        case OpKind::region_sampling: return index_error(op.region_sampling().images.size);
        case OpKind::rnn:
            return fmt::format("a sequence's length is outside 0 to {}", op.inputs[RnnInput::products].sizes[0]);
        case OpKind::ctc_loss:
            return fmt::format("a length is outside 0 to {}, or a label or the blank is none of the {} classes",
                               op.inputs[0].sizes[1], op.inputs[0].sizes[2]);
        case OpKind::scatter: return index_error(op.output.inner_size());
        case OpKind::recurrence: return index_error(op.inputs[RecurrenceInput::states].sizes[0]);
        case OpKind::gather:
        case OpKind::rope: return index_error(op.indexed_axis().size);
        default: return index_error(op.experts());
    }
}

}  // namespace keel
