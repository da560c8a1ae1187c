// Elements of any type as doubles, for the code that must not narrow f64 or read u64 as signed.
#pragma once

#include "base/elements.hpp"

namespace keel {

double load_double(ElementType type, const std::byte* data, std::int64_t index);
void store_double(ElementType type, std::byte* data, std::int64_t index, double value);

/// `value` holds the bits of an integer of this type.
double integer_to_double(ElementType type, std::int64_t value);

/// Rounds toward zero and saturates at the range of an integer type. NaN gives 0. A u64 is given as its bits.
std::int64_t double_to_integer(ElementType type, double value);

/// The nearest value of a float type, after one rounding.
double round_to_type(ElementType type, double value);

/// An index or a size. A u64 past the range of i64 saturates, and so never counts from the end of an axis.
std::int64_t load_index(ElementType type, const std::byte* data, std::int64_t index);

}  // namespace keel
