// Peers beside oneDNN.
#pragma once

#include "backend/backend.hpp"
#include "tune/race.hpp"

namespace keel::sweep {

/// CLBlast's SGEMM on the same OpenCL queue and buffers. Null where it was not found, or the op is no dense f32 GEMM.
std::unique_ptr<Task> clblast_task(const OpDesc& op);

/// cuBLAS in f16 with f32 sums, for M,N,K, on data of its own. Throws where it is missing or its result is wrong.
tune::Contestant cublas_in_half(const Shape& shape);

}  // namespace keel::sweep
