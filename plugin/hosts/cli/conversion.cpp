#include "hosts/cli/conversion.hpp"

#include <bit>
#include <cmath>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel::cli {
namespace {

using enum ElementType;

bool is_harmless(ElementType from, ElementType to) {
    if (is_float(from) != is_float(to)) return false;
    return !is_float(to) || to == f32 || to == f64 || (to == bf16 && from != f16);
}

template <typename Number>
[[noreturn]] void refuse_element(std::int64_t index, Number value, ElementType type) {
    refuse("its element {} is {}, which does not fit the model's {}", index, value, to_string(type));
}

void convert_float(ElementType from, const std::byte* source, ElementType to, std::byte* target, std::int64_t index) {
    const float value = load_float(from, source, index);
    store_float(to, target, index, value);
    const double exact = from == f64 ? std::bit_cast<double>(load_bits(from, source, index)) : value;
    if (std::isfinite(exact) && std::isinf(load_float(to, target, index))) refuse_element(index, exact, to);
}

void convert_integer(ElementType from, const std::byte* source, ElementType to, std::byte* target, std::int64_t index) {
    const std::int64_t value = load_integer(from, source, index);
    // The upper half of u64 loads as negative, and no other type holds it.
    if (from == u64 && value < 0) refuse_element(index, static_cast<std::uint64_t>(value), to);
    if (wrap_integer(to, value) != value || (to == u64 && value < 0)) refuse_element(index, value, to);
    store_integer(to, target, index, value);
}

}  // namespace

Tensor converted_to(ElementType type, const Tensor& tensor) {
    const ElementType from = tensor.get_element_type();
    if (from == type || !is_harmless(from, type)) return tensor;
    Tensor converted(type, tensor.get_shape());
    const auto convert = is_float(type) ? convert_float : convert_integer;
    for (std::int64_t i = 0, count = static_cast<std::int64_t>(tensor.get_size()); i < count; ++i)
        convert(from, static_cast<const std::byte*>(tensor.data()), type, static_cast<std::byte*>(converted.data()), i);
    return converted;
}

}  // namespace keel::cli
