// The rules of the precision contract: which values a field takes, how contracts combine, and the defaults.
#pragma once

#include <optional>
#include <string_view>

#include "keel/element_type.hpp"
#include "keel/precision.hpp"

namespace keel {

inline constexpr Contract all_f32 = {Precision::f32, Precision::f32, Precision::f32, ScaleOrder::f32};
inline constexpr int default_activation_group = 32;

/// Whether `acc` and `store` take this value.
bool is_float_rank(Precision precision);
/// Whether `src` takes this value.
bool is_rank(Precision precision);
bool is_quantised(Precision precision);

/// Sets "acc", "src", "store" or "scale_order" from text, and refuses any other field or value.
void set_field(Contract& contract, std::string_view field, std::string_view value);

/// What both contracts allow. A field that is unset takes no part.
Contract combine(const Contract& first, const Contract& second);

/// The `store` that a producer needs, so as not to undo its consumer's explicit `src`.
Precision widen_store(Precision store, Precision consumer_src);

/// The properties that bear on precision.
struct PrecisionSettings {
    Precision hint = Precision::undefined;
    bool accuracy = false;
    int activation_group = default_activation_group;  ///< 0 turns the quantising of activations off
    bool narrowest = false;
    bool shared_exponents = false;  ///< the scale of quantised activations is a power of two
    bool audited = false;           ///< nodes run one by one, and count the events of each stage
};

/// A contract with every field filled, and the settings that say how to keep it.
struct Promise {
    Contract contract = all_f32;
    bool src_is_explicit = false;  ///< an explicit f16 is a plain cast, while a default one carries a scale
    int activation_group = default_activation_group;
    bool narrowest = false;
    bool shared_exponents = false;
    bool audited = false;

    bool operator==(const Promise&) const = default;
};

/// Fills what `stated` leaves open from the properties, then from the defaults. `weights` is the type of the codes
/// of a matmul's constant operand, or f32 where it has none. Nothing, for a node that has only `store`.
Promise resolve(const Contract& stated, const PrecisionSettings& settings, std::optional<ElementType> weights);

}  // namespace keel
