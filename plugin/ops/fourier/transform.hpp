// The steps of a Fourier transform of any length, in O(N log N).
#pragma once

#include "graph/operation.hpp"

namespace keel {

struct Transform {
    DftParams params;
    std::int64_t length = 1;
    std::int64_t results = 1;  ///< the first so many
    bool gives_real = false;
    double scale = 1;
    TensorRef window;  ///< [length], if there is one
};

/// Rows [..., L, 1 or 2] become [..., results, 2], or [..., results, 1] where the result is real.
TensorRef transformed(Lowering& lowering, const TensorRef& rows, const Transform& transform);

}  // namespace keel
