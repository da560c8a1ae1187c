// Rows of K and V in each of their types, as kernel_selector/kinds/attention.hpp lays them out.
#pragma once

#include <cstddef>
#include <span>

#include "base/view.hpp"

namespace keel::cpu {

/// `row` counts the rows of the view in order.
void load_cache_row(const TensorView& view, const std::byte* data, std::int64_t row, std::span<float> values);

/// An i8 row leaves its codes in `values`.
void store_cache_row(const TensorView& view, std::byte* data, std::int64_t row, std::span<float> values);

}  // namespace keel::cpu
