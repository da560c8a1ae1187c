// Rounds a host tensor to block floating point, on any backend.
#pragma once

#include "backends/backend.hpp"
#include "keel/block_float.hpp"

namespace keel {

BlockFloatResult round_to_blocks(const Tensor& tensor, const BlockFloatFormat& format, Backend& backend);

}  // namespace keel
