#pragma once

#include "backends/cpu/fallback.hpp"

namespace keel::cpu {

/// The pixel of the image that a tap of an output pixel reads, unless it reads padding.
std::optional<std::int64_t> source_pixel(const KernelDesc& op, std::int64_t pixel, std::int64_t tap);

/// A convolution's weights, packed or not, as dense [N, K].
std::vector<float> filters_by_column(const KernelDesc& op, const Pointers& pointers);

}  // namespace keel::cpu
