// The peer that only the sweep has.
#pragma once

#include "backends/backend.hpp"

namespace keel::sweep {

/// CLBlast's SGEMM on the same OpenCL queue and buffers. Null where it was not found, or the op is no dense f32 GEMM.
std::unique_ptr<Task> clblast_task(const KernelDesc& op);

}  // namespace keel::sweep
