// The OpenCL headers as Keel uses them: version 1.2, with errors turned into Keel's own.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "backends/ocl/devices.hpp"

namespace keel::ocl {

/// An OpenCL object that a forked process drops with no call to the driver.
template <typename Handle>
struct Owned : Handle {
    Owned() = default;
    Owned(Handle handle) : Handle(std::move(handle)) {}  // NOLINT(google-explicit-constructor)
    Owned(Owned&&) noexcept = default;
    Owned& operator=(Owned&&) noexcept = default;
    ~Owned() {
        if (drivers_were_forked()) (*this)() = nullptr;
    }
};

/// Throws an Error that names the fork, where `drivers_were_forked`.
void check_not_forked();

/// Whether the driver starts a linker as a child process, on a thread of its own, when a kernel first runs.
bool runs_a_linker(const DeviceReport& report);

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
