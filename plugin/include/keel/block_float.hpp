#pragma once

#include "keel/tensor.hpp"

namespace keel {

enum class BlockElement { integer, e4m3, e2m1 };

enum class Underflow {
    round,  ///< zero only where the value rounds there
    flush,  ///< zero for every aligned mantissa below 1.0
};

/// Blocks along the last axis share an exponent. The defaults are MXINT8, e4m3 gives MXFP8, and e2m1 MXFP4.
struct BlockFloatFormat {
    int bits = 8;  ///< of an integer element, with its sign: 2 to 32
    std::int64_t block = 32;
    Underflow underflow = Underflow::round;
    BlockElement element = BlockElement::integer;
};

struct BlockFloatResult {
    Tensor values;
    std::int64_t underflows = 0;  ///< the elements that became zero
};

}  // namespace keel
