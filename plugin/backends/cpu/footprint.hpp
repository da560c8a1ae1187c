// The bytes of its buffers that an op can reach.
#pragma once

#include "kernel_selector/op.hpp"

namespace keel::cpu {

/// `end` may lie past the end of the buffer.
struct ByteRange {
    std::size_t first = 0;
    std::size_t end = 0;
};

/// Each runs from a view's first byte to its last, gaps included, and as far as any index may lead.
struct Footprint {
    std::vector<ByteRange> inputs;
    ByteRange weights;
    ByteRange output;
};

Footprint footprint_of(const KernelDesc& op);

}  // namespace keel::cpu
