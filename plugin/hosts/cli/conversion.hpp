// From the element type that a file has to the one that a model needs.
#pragma once

#include "keel/tensor.hpp"

namespace keel::cli {

/// The same values as `type`, or the tensor itself where no conversion is harmless. A value that does not fit is
/// refused. Integers and booleans convert among themselves. Floats widen, float64 rounds to f32, and f32 stands for
/// bf16.
Tensor converted_to(ElementType type, const Tensor& tensor);

}  // namespace keel::cli
