#pragma once

#include <cmath>

#include "base/doubles.hpp"

namespace keel::cpu {

/// One element of a buffer.
struct Element {
    ElementType type;
    const std::byte* data;
    std::int64_t index;
};

/// As in kernels_cl/common/order.cl. Both are integers, or neither is. A u64 is compared only with another.
inline bool comes_before(const Element& first, const Element& second) {
    if (is_integer(first.type)) {
        const std::int64_t a = load_integer(first.type, first.data, first.index);
        const std::int64_t b = load_integer(second.type, second.data, second.index);
        return first.type == ElementType::u64 ? static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b) : a < b;
    }
    const double a = load_double(first.type, first.data, first.index);
    const double b = load_double(second.type, second.data, second.index);
    return a < b || (!std::isnan(a) && std::isnan(b));
}

}  // namespace keel::cpu
