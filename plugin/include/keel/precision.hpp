#pragma once

#include <string_view>

#include "keel/export.hpp"

namespace keel {

/// Ranks, from the widest to the narrowest. The values are ggml's.
enum class Precision { undefined = 0, f32 = 10, bf16 = 15, f16 = 20, q8 = 30, q4 = 40 };

/// How a quantised matmul turns an integer sum `a` into a float, given the scales `sw` and `sa`.
enum class ScaleOrder {
    undefined,
    f32,               ///< all in f32
    weight_first,      ///< (a * sw) * sa in half
    activation_first,  ///< (a * sa) * sw in half
    product,           ///< a * (sa * sw) in half
};

/// The least precision that a node accepts. Keel may go wider, and never narrower.
struct Contract {
    Precision acc = Precision::undefined;    ///< the accumulator
    Precision src = Precision::undefined;    ///< the lowest rank to which activations may be converted
    Precision store = Precision::undefined;  ///< the type in which the output is kept
    ScaleOrder scale_order = ScaleOrder::undefined;

    bool operator==(const Contract&) const = default;
};

/// The places inside a node where precision can be lost, in the order in which data meets them.
enum class Stage { source, scale, accumulator, store };

KEEL_API std::string_view to_string(Stage stage);
KEEL_API std::string_view to_string(Precision precision);
KEEL_API std::string_view to_string(ScaleOrder order);

}  // namespace keel
