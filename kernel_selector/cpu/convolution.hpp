#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

/// Depthwise and Winograd's. They read the image where it lies, with no padded copy.
void add_cpu_convolutions(std::vector<Variant>& variants);

}  // namespace keel
