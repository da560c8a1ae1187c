// Reads and writes single elements of any type. An index counts elements, and 4-bit types put the low nibble first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "keel/element_type.hpp"

namespace keel {

std::optional<ElementType> parse_element_type(std::string_view name);
bool is_signed_integer(ElementType type);
bool is_integer(ElementType type);

/// Whether only constants can have this type.
bool is_weight_only(ElementType type);

/// The file in kernels_cl/formats/ that reads packed weights of this type. It is empty where there is none.
std::string_view decoder_of(ElementType type);

std::size_t bytes_for(ElementType type, std::int64_t count);

std::uint64_t load_bits(ElementType type, const std::byte* data, std::int64_t index);
float load_float(ElementType type, const std::byte* data, std::int64_t index);
std::int64_t load_integer(ElementType type, const std::byte* data, std::int64_t index);
void store_float(ElementType type, std::byte* data, std::int64_t index, float value);
void store_integer(ElementType type, std::byte* data, std::int64_t index, std::int64_t value);

/// Reduces a value modulo the range of an integer type.
std::int64_t wrap_integer(ElementType type, std::int64_t value);

/// Rounds toward zero and saturates at the range of an integer type. NaN gives 0.
std::int64_t float_to_integer(ElementType type, float value);

}  // namespace keel
