// [..., K] and packed weights -> [..., N], with an epilogue.
#pragma once

#include "kernel_selector/kinds/gemm.hpp"

namespace keel {

struct FullyConnectedParams : MatmulParams {};

}  // namespace keel
