// Between RGB [N, H, W, 3] and YUV 4:2:0, by BT.601's limited range. Results are from 0 to 255, and integers are
// rounded.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// NV12 has U and V in pairs, and I420 all of U before all of V.
enum class Chroma { paired, planar };

/// The inputs are the planes, or one tensor [N, 3 H / 2, W, 1] that holds them all.
OperationPtr make_yuv_to_rgb(Chroma chroma, bool is_bgr);

/// Gives NV12: Y and UV, or one tensor that holds both. Chroma is the mean of four pixels'.
OperationPtr make_rgb_to_yuv(bool is_bgr, bool is_one_tensor);

}  // namespace keel
