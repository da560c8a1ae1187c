#include "base/doubles.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/floats.hpp"

namespace keel {
namespace {

/// Of the two floats around `value`, the one whose last bit is set. Rounding that again is like rounding only once.
float round_to_odd(double value) {
    const auto nearest = static_cast<float>(value);
    if (nearest == value || !std::isfinite(nearest) || (std::bit_cast<std::uint32_t>(nearest) & 1) != 0) return nearest;
    constexpr float infinity = std::numeric_limits<float>::infinity();
    return std::nextafter(nearest, value > nearest ? infinity : -infinity);
}

}  // namespace

double load_double(ElementType type, const std::byte* data, std::int64_t index) {
    if (type == ElementType::f64) return std::bit_cast<double>(load_bits(type, data, index));
    return is_integer(type) ? integer_to_double(type, load_integer(type, data, index)) : load_float(type, data, index);
}

void store_double(ElementType type, std::byte* data, std::int64_t index, double value) {
    if (type == ElementType::f64)
        return store_integer(ElementType::i64, data, index, std::bit_cast<std::int64_t>(value));
    if (is_integer(type)) return store_integer(type, data, index, double_to_integer(type, value));
    store_float(type, data, index, static_cast<float>(round_to_type(type, value)));
}

double integer_to_double(ElementType type, std::int64_t value) {
    return type == ElementType::u64 ? static_cast<double>(static_cast<std::uint64_t>(value))
                                    : static_cast<double>(value);
}

std::int64_t double_to_integer(ElementType type, double value) {
    if (std::isnan(value)) return 0;
    const bool is_signed = is_signed_integer(type);
    const int value_bits = bit_width(type) - (is_signed ? 1 : 0);
    const auto highest = static_cast<std::int64_t>(std::numeric_limits<std::uint64_t>::max() >> (64 - value_bits));
    const double end = std::ldexp(1.0, value_bits);
    if (value >= end) return highest;
    if (is_signed) return value <= -end ? -highest - 1 : static_cast<std::int64_t>(value);
    return value <= 0 ? 0 : static_cast<std::int64_t>(static_cast<std::uint64_t>(value));
}

double round_to_type(ElementType type, double value) {
    switch (type) {
        case ElementType::f64: return value;
        case ElementType::f16: return round_to_f16(round_to_odd(value));
        case ElementType::bf16: return round_to_bf16(round_to_odd(value));
        case ElementType::boolean: return value != 0 ? 1 : 0;
        default: return static_cast<float>(value);
    }
}

std::int64_t load_index(ElementType type, const std::byte* data, std::int64_t index) {
    const std::int64_t value = load_integer(type, data, index);
    return type == ElementType::u64 && value < 0 ? std::numeric_limits<std::int64_t>::max() : value;
}

}  // namespace keel
