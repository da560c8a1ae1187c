// The types in which an op really runs, given its contract.
#pragma once

#include <optional>
#include <string>

#include "kernel_selector/op.hpp"

namespace keel {

/// A reason, or nothing where there is no objection.
using WhyNot = std::optional<std::string>;

/// Which groups of activations get 7 more bits, as a second integer pass over the remainders of their codes.
enum class Refinement {
    none,
    outliers,  ///< those in which half or more of the values that are not zero lie under 1/32 of the largest
    all,
};
inline constexpr int remainder_steps = 128;
inline constexpr int outlier_ratio = 32;

/// Language models have this many logits or more.
inline constexpr std::int64_t least_vocabulary = 28000;

struct Arithmetic {
    Contract types = all_f32;
    bool integer_sums = false;      ///< activations are codes, and each block is summed exactly
    bool scaled_src = false;        ///< a narrow float `src` keeps f32's range
    int activation_group = 0;       ///< the activations that share a scale, where `src` is q8 or q4
    int block = 0;                  ///< the length of one integer sum: it has one weight scale and one activation scale
    bool shared_exponents = false;  ///< an activation scale is a power of two
    Refinement refinement = Refinement::none;

    /// The largest magnitude of an activation's code.
    int largest_code() const { return types.src == Precision::q4 ? 7 : 127; }

    bool operator==(const Arithmetic&) const = default;
};

/// How a variant multiplies and sums.
enum class Path {
    floats,
    integers,       ///< exact sums of codes
    half_products,  ///< halves, of which the activations carry a scale, into f32 sums
    half_sums,
};
WhyNot why_not_path(Path path, const KernelDesc& op);
Arithmetic arithmetic_of(Path path, const KernelDesc& op);

WhyNot why_not_integer_sums(const KernelDesc& op);
WhyNot why_not_float_sums(const KernelDesc& op);

/// The widest types that the path has, or the narrowest that the contract allows under KEEL_NARROWEST.
Arithmetic integer_arithmetic(const KernelDesc& op);
Arithmetic float_arithmetic(const KernelDesc& op);

/// The rounding that a term of an expression gets, and the one that the op's output gets in the end.
Precision term_store(const KernelDesc& op, const Term& term);
Precision final_store(const KernelDesc& op);

}  // namespace keel
