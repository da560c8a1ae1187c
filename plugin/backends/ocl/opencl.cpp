#include "backends/ocl/opencl.hpp"

#include "backends/ocl/driver_scope.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

std::string_view meaning(cl_int status) {
    switch (status) {
        case CL_DEVICE_NOT_AVAILABLE: return "the device is not available, or was lost";
        case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
        case CL_OUT_OF_RESOURCES: return "the device is out of resources, or was lost";
        case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
        case CL_INVALID_BUFFER_SIZE: return "the buffer is larger than the device allows";
        case CL_BUILD_PROGRAM_FAILURE: return "the compiler failed";
        default: return "the driver refused";
    }
}

}  // namespace

bool runs_a_linker(const DeviceReport& report) {
    return report.platform == "Portable Computing Language";
}

bool means_no_memory(cl_int status) {
    return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
           status == CL_INVALID_BUFFER_SIZE;
}

void check(cl_int status, std::string_view action) {
    if (status == CL_SUCCESS) return;
    const std::string message = fmt::format("cannot {}: {} (OpenCL status {})", action, meaning(status), status);
    if (means_no_memory(status)) throw NoMemory(message);
    throw Error(message);
}

cl::Context create_context(const cl::Device& device) {
    check_not_forked();
    const DriverScope scope;
    cl_int status = CL_SUCCESS;
    cl::Context context(device, nullptr, nullptr, nullptr, &status);
    check(status, "open the device");
    return context;
}

std::string build_failure(const cl::Program& program, const cl::Device& device, cl_int status) {
    const std::string log(trim(program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device)));
    return log.empty()
               ? fmt::format("the compiler gave status {} and no log. On NVIDIA, look for libnvidia-nvvm", status)
               : log;
}

std::optional<std::string> build_program(const cl::Program& program, const cl::Device& device) {
    const cl_int status = clBuildProgram(program(), 1, &device(), build_options, nullptr, nullptr);
    return status == CL_SUCCESS ? std::nullopt : std::optional(build_failure(program, device, status));
}

}  // namespace keel::ocl
