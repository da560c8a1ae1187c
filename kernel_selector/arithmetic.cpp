#include "kernel_selector/arithmetic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/elements.hpp"

namespace keel {
namespace {

constexpr int least_block = 16;
// 256 * 255 * 127 is below 2^24, so a block's sum is exact in f32 too.
constexpr int largest_group = 256;

/// The largest group that the kernels have and that is no coarser than the one asked for. 0, if there is none.
int usable_group(const Promise& promise) {
    if (promise.activation_group < least_block) return 0;
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(promise.activation_group, largest_group))));
}

int block_length(const KernelDesc& op) {
    return static_cast<int>(std::gcd<std::int64_t>(usable_group(op.promise), op.weights.group));
}

/// Told by its shape, since a host may hand over one node at a time. Feed-forward layers this wide are gated, or widen
/// their input by 4.
bool is_output_head(const KernelDesc& op) {
    const std::int64_t columns = op.output.inner_size();
    return columns >= least_vocabulary && columns > 4 * op.weights.depth && op.results() == 1;
}

/// A format that was asked for is used as it is. An error in a logit counts at its absolute size, however large the
/// part that all logits share, so a head refines every group.
Refinement refinement_of(const KernelDesc& op, const Contract& used) {
    if (op.promise.src_is_explicit || op.promise.shared_exponents || used.scale_order != ScaleOrder::f32)
        return Refinement::none;
    return is_output_head(op) ? Refinement::all : Refinement::outliers;
}

/// K and V keep their kind of half. Quantised ones have fewer digits than f16, and become that under a scale.
WhyNot why_not_attention_in_halves(const KernelDesc& op) {
    const ElementType k = op.inputs[1].type;
    const ElementType v = op.inputs[2].type;
    if (k == ElementType::f32 || v == ElementType::f32) return "K or V is f32, which it may not narrow";
    if ((k == ElementType::bf16) != (v == ElementType::bf16)) return "only one of K and V is bf16";
    const Precision src = op.promise.contract.src;
    if (src < (k == ElementType::bf16 ? Precision::bf16 : Precision::f16))
        return fmt::format("the contract's src is {}, which forbids halves", to_string(src));
    return std::nullopt;
}

/// Constants are never narrowed, and a cast of the right operand carries no scale, so it must have been asked for.
WhyNot why_not_halves(const KernelDesc& op) {
    const Precision src = op.promise.contract.src;
    if (src < Precision::f16) return fmt::format("the contract's src is {}, which forbids halves", to_string(src));
    if (op.left_is_constant()) return "its left operand is constant";
    const ElementType right = op.has_weights() ? op.weights.codes : op.inputs[1].type;
    const bool may_cast = !op.has_weights() && !op.right_is_constant() && op.promise.src_is_explicit;
    if (right == ElementType::f16 || may_cast) return std::nullopt;
    return fmt::format("its right operand is {}, which it may not narrow", to_string(right));
}

/// A right operand in bf16 meets activations in bf16, unless the contract names f16, which has more digits.
bool multiplies_bf16(const KernelDesc& op) {
    if (op.kind() == OpKind::attention || op.left_is_constant()) return false;
    const ElementType right = op.has_weights() ? op.weights.codes : op.inputs[1].type;
    const Precision src = op.promise.contract.src;
    return right == ElementType::bf16 && (src == Precision::bf16 || is_quantised(src));
}

/// A code less its zero point is exact in f16, and the scale comes after the sum. A matmul has integer sums for this.
bool has_whole_filters(const KernelDesc& op) {
    const WeightLayout& weights = op.weights;
    return op.kind() == OpKind::convolution && op.has_weights() && weights.has_integer_codes() &&
           !is_block(weights.codes) && weights.code_bits() % 4 == 0 && weights.group % default_activation_group == 0 &&
           !op.left_is_constant() && op.promise.contract.src >= Precision::f16;
}

/// The model made the codes, and each output is one exact sum, so only `store` can round.
Arithmetic arithmetic_of_codes(const KernelDesc& op) {
    Arithmetic arithmetic{.integer_sums = true, .block = 1};
    arithmetic.types.src = Precision::q8;
    arithmetic.types.store = float_arithmetic(op).types.store;
    return arithmetic;
}

}  // namespace

WhyNot why_not_integer_sums(const KernelDesc& op) {
    if (op.kind() == OpKind::integer_convolution) return std::nullopt;
    if (op.kind() != OpKind::fully_connected) return "integer sums need constant weights";
    if (!op.weights.has_integer_codes()) return fmt::format("{} weights are not integers", to_string(op.weights.codes));
    if (usable_group(op.promise) == 0) {
        return fmt::format("DYNAMIC_QUANTIZATION_GROUP_SIZE is {}", op.promise.activation_group);
    }
    if (!is_quantised(op.promise.contract.src)) {
        return fmt::format("the contract's src is {}, which forbids q8 activations",
                           to_string(op.promise.contract.src));
    }
    if (block_length(op) < least_block) {
        return fmt::format("weight groups of {} are no multiple of {}", op.weights.group, least_block);
    }
    return std::nullopt;
}

WhyNot why_not_float_sums(const KernelDesc& op) {
    if (op.kind() == OpKind::integer_convolution) return "its operands are codes";
    if (op.promise.narrowest && !why_not_integer_sums(op)) return "KEEL_NARROWEST asks for quantised activations";
    return std::nullopt;
}

Arithmetic integer_arithmetic(const KernelDesc& op) {
    if (op.kind() == OpKind::integer_convolution) return arithmetic_of_codes(op);
    Arithmetic arithmetic{.integer_sums = true,
                          .activation_group = usable_group(op.promise),
                          .block = block_length(op),
                          .shared_exponents = op.promise.shared_exponents};
    arithmetic.types.src = Precision::q8;
    if (op.promise.narrowest) arithmetic.types = op.promise.contract;
    arithmetic.refinement = refinement_of(op, arithmetic.types);
    return arithmetic;
}

Arithmetic float_arithmetic(const KernelDesc& op) {
    Arithmetic arithmetic;
    if (!op.promise.narrowest) return arithmetic;
    if (is_float(op.output.type)) arithmetic.types.store = op.promise.contract.store;
    if (!op.sums_products()) return arithmetic;

    arithmetic.types.acc = op.promise.contract.acc;
    arithmetic.types.src = op.promise.contract.src;
    if (is_quantised(arithmetic.types.src)) {
        arithmetic.activation_group = usable_group(op.promise);
        arithmetic.shared_exponents = op.promise.shared_exponents;
        if (arithmetic.activation_group == 0) arithmetic.types.src = Precision::f32;
    } else {
        arithmetic.scaled_src = !op.promise.src_is_explicit;
    }
    return arithmetic;
}

WhyNot why_not_path(Path path, const KernelDesc& op) {
    if (path == Path::integers) return why_not_integer_sums(op);
    if (path == Path::floats) return why_not_float_sums(op);
    if (path == Path::half_products && !op.promise.narrowest && (multiplies_bf16(op) || has_whole_filters(op)))
        return std::nullopt;
    if (auto reason = op.kind() == OpKind::attention ? why_not_attention_in_halves(op) : why_not_halves(op))
        return reason;
    const Contract& contract = op.promise.contract;
    if (path == Path::half_products)
        return op.promise.narrowest ? WhyNot("KEEL_NARROWEST rounds at each step") : std::nullopt;
    if (contract.acc != Precision::f16) return fmt::format("the contract's acc is {}", to_string(contract.acc));
    return op.promise.src_is_explicit && contract.src == Precision::f16 ? std::nullopt
                                                                        : WhyNot("src is no plain cast to f16");
}

Arithmetic arithmetic_of(Path path, const KernelDesc& op) {
    if (path == Path::integers) return integer_arithmetic(op);
    Arithmetic arithmetic = float_arithmetic(op);
    if (path == Path::floats) return arithmetic;
    if (op.kind() == OpKind::attention && op.inputs[1].type == ElementType::bf16) {
        arithmetic.types.src = Precision::bf16;
        return arithmetic;
    }
    arithmetic.types.src = Precision::f16;
    arithmetic.scaled_src = path == Path::half_products;
    if (path == Path::half_sums) arithmetic.types.acc = Precision::f16;
    if (path == Path::half_products && multiplies_bf16(op)) arithmetic.types.src = Precision::bf16;
    if (path == Path::half_products) arithmetic.activation_group = arithmetic.block = default_activation_group;
    return arithmetic;
}

Precision term_store(const KernelDesc& op, const Term& term) {
    return op.promise.narrowest && is_float(term.type) ? term.store : Precision::f32;
}

Precision final_store(const KernelDesc& op) {
    if (op.expression.terms.empty() || op.kind() == OpKind::attention) return float_arithmetic(op).types.store;
    return term_store(op, op.expression.terms.back());
}

}  // namespace keel
