#pragma once

#include "backends/cpu/fallback.hpp"

namespace keel::cpu {

/// A convolution's weights, packed or not, as dense [N, K].
std::vector<float> filters_by_column(const KernelDesc& op, const Pointers& pointers);

}  // namespace keel::cpu
