// NumPy's .npy files.
#pragma once

#include "base/os.hpp"
#include "keel/tensor.hpp"

namespace keel::cli {

/// Takes every version, either byte order, and Fortran order.
Tensor read_npy(const os::Path& path);

/// NumPy has no bf16, so that is written as f32.
void write_npy(const os::Path& path, const Tensor& tensor);

}  // namespace keel::cli
