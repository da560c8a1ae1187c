#include "base/elements.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/blocks.hpp"
#include "base/floats.hpp"

namespace keel {
namespace {

enum class Family { real, signed_integer, unsigned_integer, truth };

struct TypeFacts {
    std::string_view name;
    int bits;
    Family family;
    std::string_view decoder;
};

// In the order of ElementType.
constexpr auto type_facts = std::to_array<TypeFacts>({
    {"f32", 32, Family::real, "f32"},
    {"f16", 16, Family::real, "f16"},
    {"bf16", 16, Family::real, "bf16"},
    {"f64", 64, Family::real},
    {"boolean", 8, Family::truth},
    {"i8", 8, Family::signed_integer, "integer"},
    {"i16", 16, Family::signed_integer},
    {"i32", 32, Family::signed_integer},
    {"i64", 64, Family::signed_integer},
    {"u8", 8, Family::unsigned_integer, "integer"},
    {"u16", 16, Family::unsigned_integer},
    {"u32", 32, Family::unsigned_integer},
    {"u64", 64, Family::unsigned_integer},
    {"u4", 4, Family::unsigned_integer, "integer"},
    {"i4", 4, Family::signed_integer, "integer"},
    {"nf4", 4, Family::real, "table"},
    {"f4e2m1", 4, Family::real, "integer"},
    {"f8e4m3", 8, Family::real, "f8e4m3"},
    {"f8e5m2", 8, Family::real, "f8e5m2"},
    {"f8e8m0", 8, Family::real},
    {"u2", 2, Family::unsigned_integer, "integer"},
    {"u3", 3, Family::unsigned_integer, "integer"},
    // All of ggml's blocks. Their views count bytes.
    {"", 8, Family::real, "integer"},
});

const TypeFacts& facts(ElementType type) {
    return type_facts[static_cast<std::size_t>(std::min(type, ElementType::q4_0))];
}

// Constants in a mapped file need not be aligned.
template <typename T>
T read_at(const std::byte* data, std::int64_t index) {
    T value;
    std::memcpy(&value, data + index * static_cast<std::int64_t>(sizeof(T)), sizeof(T));
    return value;
}

template <typename T>
void write_at(std::byte* data, std::int64_t index, T value) {
    std::memcpy(data + index * static_cast<std::int64_t>(sizeof(T)), &value, sizeof(T));
}

/// Eight codes share three bytes: their low two bits fill the first two, and their high bits the third. Each byte
/// starts at its top.
std::uint64_t read_u3(const std::byte* data, std::int64_t index) {
    const std::int64_t first = index / 8 * 3;
    const std::int64_t place = index % 8;
    const std::uint64_t low = read_at<std::uint8_t>(data, first + place / 4) >> (6 - place % 4 * 2);
    const std::uint64_t high = read_at<std::uint8_t>(data, first + 2) >> (7 - place);
    return (low & 3U) | (high & 1U) << 2;
}

}  // namespace

std::string_view to_string(ElementType type) {
    return is_block(type) ? block_format(type).name : facts(type).name;
}
int bit_width(ElementType type) {
    return facts(type).bits;
}
bool is_float(ElementType type) {
    return facts(type).family == Family::real;
}
bool is_signed_integer(ElementType type) {
    return facts(type).family == Family::signed_integer;
}
bool is_integer(ElementType type) {
    return !is_float(type) && type != ElementType::boolean;
}
bool is_weight_only(ElementType type) {
    return type >= ElementType::u4;
}

std::string_view decoder_of(ElementType type) {
    return facts(type).decoder;
}

std::optional<ElementType> parse_element_type(std::string_view name) {
    for (std::size_t i = 0; !is_block(static_cast<ElementType>(i)); ++i) {
        if (type_facts[i].name == name) return static_cast<ElementType>(i);
    }
    return std::nullopt;
}

std::size_t bytes_for(ElementType type, std::int64_t count) {
    if (type == ElementType::u3) return (static_cast<std::size_t>(count) + 7) / 8 * 3;
    return (static_cast<std::size_t>(count) * static_cast<std::size_t>(bit_width(type)) + 7) / 8;
}

std::uint64_t load_bits(ElementType type, const std::byte* data, std::int64_t index) {
    switch (bit_width(type)) {
        case 2: return (read_at<std::uint8_t>(data, index / 4) >> (index % 4 * 2)) & 3U;
        case 3: return read_u3(data, index);
        case 4: return (read_at<std::uint8_t>(data, index / 2) >> (index % 2 * 4)) & 0xFU;
        case 8: return read_at<std::uint8_t>(data, index);
        case 16: return read_at<std::uint16_t>(data, index);
        case 32: return read_at<std::uint32_t>(data, index);
        default: return read_at<std::uint64_t>(data, index);
    }
}

float load_float(ElementType type, const std::byte* data, std::int64_t index) {
    if (type == ElementType::f32) return read_at<float>(data, index);
    const std::uint64_t bits = load_bits(type, data, index);
    switch (type) {
        case ElementType::f16: return f16_to_float(static_cast<std::uint16_t>(bits));
        case ElementType::bf16: return bf16_to_float(static_cast<std::uint16_t>(bits));
        case ElementType::f64: return static_cast<float>(std::bit_cast<double>(bits));
        case ElementType::nf4: return nf4_values[bits];
        case ElementType::f4e2m1: return f4e2m1_values[bits];
        case ElementType::f8e4m3: return f8e4m3_to_float(static_cast<std::uint8_t>(bits));
        case ElementType::f8e5m2: return f16_to_float(static_cast<std::uint16_t>(bits << 8));
        case ElementType::f8e8m0: return f8e8m0_to_float(static_cast<std::uint8_t>(bits));
        default: return static_cast<float>(load_integer(type, data, index));
    }
}

std::int64_t load_integer(ElementType type, const std::byte* data, std::int64_t index) {
    if (is_float(type)) return float_to_integer(ElementType::i64, load_float(type, data, index));
    return wrap_integer(type, static_cast<std::int64_t>(load_bits(type, data, index)));
}

void store_float(ElementType type, std::byte* data, std::int64_t index, float value) {
    switch (type) {
        case ElementType::f32: return write_at(data, index, value);
        case ElementType::f16: return write_at(data, index, float_to_f16(value));
        case ElementType::bf16: return write_at(data, index, float_to_bf16(value));
        case ElementType::f64: return write_at(data, index, static_cast<double>(value));
        case ElementType::f8e4m3: return write_at(data, index, float_to_f8e4m3(value));
        case ElementType::f8e8m0:
            return write_at(data, index, static_cast<std::uint8_t>(std::bit_cast<std::uint32_t>(value) >> 23));
        case ElementType::boolean: return write_at(data, index, static_cast<std::uint8_t>(value != 0));
        default: return store_integer(type, data, index, float_to_integer(type, value));
    }
}

void store_integer(ElementType type, std::byte* data, std::int64_t index, std::int64_t value) {
    if (!is_integer(type)) return store_float(type, data, index, static_cast<float>(value));
    switch (bit_width(type)) {
        case 8: return write_at(data, index, static_cast<std::uint8_t>(value));
        case 16: return write_at(data, index, static_cast<std::uint16_t>(value));
        case 32: return write_at(data, index, static_cast<std::uint32_t>(value));
        default: return write_at(data, index, value);
    }
}

std::int64_t wrap_integer(ElementType type, std::int64_t value) {
    if (type == ElementType::boolean) return value != 0 ? 1 : 0;
    const int unused = 64 - bit_width(type);
    const std::uint64_t shifted = static_cast<std::uint64_t>(value) << unused;
    return is_signed_integer(type) ? static_cast<std::int64_t>(shifted) >> unused
                                   : static_cast<std::int64_t>(shifted >> unused);
}

std::int64_t float_to_integer(ElementType type, float value) {
    if (std::isnan(value)) return 0;
    const int value_bits = std::min(bit_width(type) - (is_signed_integer(type) ? 1 : 0), 63);
    const std::int64_t highest = std::numeric_limits<std::int64_t>::max() >> (63 - value_bits);
    const std::int64_t lowest = is_signed_integer(type) ? -highest - 1 : 0;
    if (value >= static_cast<float>(highest)) return highest;
    if (value <= static_cast<float>(lowest)) return lowest;
    return static_cast<std::int64_t>(value);
}

}  // namespace keel
