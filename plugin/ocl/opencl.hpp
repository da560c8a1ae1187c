// The OpenCL headers as Keel uses them: version 1.2, with errors turned into Keel's own.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "ocl/devices.hpp"

namespace keel::ocl {

bool means_no_memory(cl_int status);

/// Throws an Error that names the action and the status.
void check(cl_int status, std::string_view action);

/// The handle of `find_devices()[index]`.
cl::Device device_handle(std::size_t index);

cl::Context create_context(const cl::Device& device);

/// Why a build or a compilation gave this status.
std::string build_failure(const cl::Program& program, const cl::Device& device, cl_int status);

/// Gives the compiler's log where the build fails.
std::optional<std::string> build_program(const cl::Program& program, const cl::Device& device);

/// No fast-math option: Keel's promises rest on NaN, infinity and the order of operations.
inline constexpr const char* build_options = "-cl-std=CL1.2 -w";

}  // namespace keel::ocl
