// The most that Keel takes from a file. docs/limits.md sets each beside real models.
#pragma once

#include <cstddef>
#include <cstdint>

#include "keel/element_type.hpp"

namespace keel::limits {

inline constexpr std::size_t xml_bytes = std::size_t{512} << 20;
inline constexpr std::size_t plan_bytes = std::size_t{128} << 20;
inline constexpr std::size_t npy_header_bytes = std::size_t{1} << 20;
inline constexpr int nesting = 64;  ///< of XML elements, and of JSON values
inline constexpr std::size_t layers = std::size_t{1} << 20;
inline constexpr std::size_t axes = 64;
inline constexpr std::size_t einsum_operands = 64;

/// Each level multiplies the rounds in which a loop's shapes are worked out.
inline constexpr int nested_loops = 4;

/// Of a list that a layer reads on the host: axes, sizes, the lengths of a split, beams.
inline constexpr std::int64_t list_length = std::int64_t{1} << 16;

/// Of a table that the host fills: a Range, or the places along an axis.
inline constexpr std::int64_t table_length = std::int64_t{1} << 28;

/// The names that a step lists for one constant, or for one run of views. All of them could be quadratic in the layers.
inline constexpr std::size_t listed_origins = 256;

/// Refuses too many axes, and sizes whose product could overflow. A size may be dynamic.
void check_shape(const Shape& shape);

void check_table_length(std::int64_t length);

}  // namespace keel::limits
