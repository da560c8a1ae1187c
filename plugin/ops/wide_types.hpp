// Layers on f64 and u64, which kernels and passes would narrow to f32 and i64.
#pragma once

#include "frontends/openvino/layer.hpp"

namespace keel {

/// Hides the operation of such a layer from every pass, so that it runs as it is, in the fallback.
/// Any other operation is given back.
OperationPtr kept_wide(const Layer& layer, OperationPtr operation);

}  // namespace keel
