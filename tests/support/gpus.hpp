// GPUs as their drivers describe them, to ask the selector what each would get.
#pragma once

#include "kernel_selector/device_facts.hpp"

namespace keel {

inline const DeviceReport h100 = {.name = "NVIDIA H100 80GB HBM3",
                                  .platform = "NVIDIA CUDA",
                                  .language = "OpenCL C 1.2",
                                  .compute_units = 132,
                                  .memory = 80LL << 30,
                                  .local_memory = 49152,
                                  .largest_group = 1024};
inline const DeviceReport iris = {.name = "Intel(R) Iris(R) Xe Graphics",
                                  .platform = "Intel(R) OpenCL Graphics",
                                  .language = "OpenCL C 1.2",
                                  .shares_host_memory = true,
                                  .compute_units = 96,
                                  .local_memory = 65536,
                                  .largest_group = 512};
inline const DeviceReport mali = {.name = "Mali-G52 r1",
                                  .platform = "ARM Platform",
                                  .language = "OpenCL C 3.0",
                                  .shares_host_memory = true,
                                  .compute_units = 2,
                                  .local_memory = 32768,
                                  .largest_group = 128};

inline const DeviceReport arc = {.name = "Intel(R) Arc(TM) A770 Graphics",
                                 .platform = "Intel(R) OpenCL Graphics",
                                 .language = "OpenCL C 1.2",
                                 .extensions =
                                     "cl_khr_fp16 cl_intel_subgroups cl_intel_required_subgroup_size "
                                     "cl_khr_integer_dot_product cl_intel_subgroup_matrix_multiply_accumulate",
                                 .compute_units = 512,
                                 .local_memory = 65536,
                                 .largest_group = 1024};
inline const DeviceReport radeon = {.name = "gfx1030",
                                    .platform = "AMD Accelerated Parallel Processing",
                                    .language = "OpenCL C 2.0",
                                    .extensions = "cl_khr_fp16 cl_khr_subgroups",
                                    .compute_units = 40,
                                    .local_memory = 65536,
                                    .largest_group = 256};

}  // namespace keel
