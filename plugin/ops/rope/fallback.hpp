#pragma once

#include "backends/cpu/fallback.hpp"

namespace keel::cpu {

/// Applies the rotary embedding of an op whose inputs `cos` and `cos` + 1 are its tables.
void rotate_row(const KernelDesc& op, const Pointers& pointers, std::size_t cos, std::int64_t row,
                std::span<float> values);

}  // namespace keel::cpu
