// OpenCL's functions, passed on to the system's ICD loader. Keel links to none, so that it starts where there is none,
// and brings none, since only the system's own knows where that system keeps its drivers.
#include <array>
#include <tuple>

#include "backends/ocl/opencl.hpp"
#include "base/errors.hpp"

namespace keel::ocl {
namespace {

#ifdef _WIN32
constexpr std::array loader_names = {"OpenCL.dll"};
#else
// Only the bundle has the first. Android and some Arm boards have the driver itself under the last.
constexpr std::array loader_names = {"libkeel-OpenCL.so.1", "libOpenCL.so.1", "libOpenCL.so"};
#endif

void* find_in_loader(const char* function) {
    for (const char* library : loader_names) {
        if (void* found = os::find_system_symbol(library, function)) return found;
    }
    return nullptr;
}

void* need_from_loader(const char* function) {
    void* found = find_in_loader(function);
    if (found == nullptr) fail("the system's OpenCL library has no {}", function);
    return found;
}

template <typename Function>
struct Signature;

template <typename Returned, typename... Parameters>
struct Signature<Returned(Parameters...)> {
    using Result = Returned;
    template <std::size_t index>
    using Parameter = std::tuple_element_t<index, std::tuple<Parameters...>>;
};

}  // namespace

bool has_loader() {
    // OpenCL 1.2 added this one.
    static const bool found = find_in_loader("clRetainDevice") != nullptr;
    return found;
}

}  // namespace keel::ocl

#define KEEL_FIRST_1(X, name) X(name, 0)
#define KEEL_FIRST_2(X, name) KEEL_FIRST_1(X, name), X(name, 1)
#define KEEL_FIRST_3(X, name) KEEL_FIRST_2(X, name), X(name, 2)
#define KEEL_FIRST_4(X, name) KEEL_FIRST_3(X, name), X(name, 3)
#define KEEL_FIRST_5(X, name) KEEL_FIRST_4(X, name), X(name, 4)
#define KEEL_FIRST_6(X, name) KEEL_FIRST_5(X, name), X(name, 5)
#define KEEL_FIRST_7(X, name) KEEL_FIRST_6(X, name), X(name, 6)
#define KEEL_FIRST_8(X, name) KEEL_FIRST_7(X, name), X(name, 7)
#define KEEL_FIRST_9(X, name) KEEL_FIRST_8(X, name), X(name, 8)
#define KEEL_FIRST_10(X, name) KEEL_FIRST_9(X, name), X(name, 9)
#define KEEL_PARAMETER(name, index) keel::ocl::Signature<decltype(name)>::Parameter<index> argument##index
#define KEEL_ARGUMENT(name, index) argument##index

// If one of these were exported, the search would find it in place of the loader's.
#ifdef _WIN32
#define KEEL_HIDDEN
#else
#define KEEL_HIDDEN [[gnu::visibility("hidden")]]
#endif

// The types are those of cl.h, so a wrong count of parameters does not compile.
#define KEEL_FORWARD(name, count)                                                                         \
    extern "C" KEEL_HIDDEN keel::ocl::Signature<decltype(name)>::Result name(                             \
        KEEL_FIRST_##count(KEEL_PARAMETER, name)) {                                                       \
        static const auto real = reinterpret_cast<decltype(&(name))>(keel::ocl::need_from_loader(#name)); \
        return real(KEEL_FIRST_##count(KEEL_ARGUMENT, name));                                             \
    }

KEEL_FORWARD(clBuildProgram, 6)
KEEL_FORWARD(clCompileProgram, 9)
KEEL_FORWARD(clCreateBuffer, 5)
KEEL_FORWARD(clCreateCommandQueue, 4)
KEEL_FORWARD(clCreateContext, 6)
KEEL_FORWARD(clCreateImage, 6)
KEEL_FORWARD(clCreateKernel, 3)
KEEL_FORWARD(clCreateProgramWithBinary, 7)
KEEL_FORWARD(clCreateProgramWithSource, 5)
KEEL_FORWARD(clEnqueueBarrierWithWaitList, 4)
KEEL_FORWARD(clEnqueueCopyBuffer, 9)
KEEL_FORWARD(clEnqueueFillBuffer, 9)
KEEL_FORWARD(clEnqueueMapBuffer, 10)
KEEL_FORWARD(clEnqueueMarkerWithWaitList, 4)
KEEL_FORWARD(clEnqueueNDRangeKernel, 9)
KEEL_FORWARD(clEnqueueReadBuffer, 9)
KEEL_FORWARD(clEnqueueUnmapMemObject, 6)
KEEL_FORWARD(clEnqueueWriteBuffer, 9)
KEEL_FORWARD(clFinish, 1)
KEEL_FORWARD(clFlush, 1)
KEEL_FORWARD(clGetContextInfo, 5)
KEEL_FORWARD(clGetDeviceIDs, 5)
KEEL_FORWARD(clGetDeviceInfo, 5)
KEEL_FORWARD(clGetEventInfo, 5)
KEEL_FORWARD(clGetEventProfilingInfo, 5)
KEEL_FORWARD(clGetKernelWorkGroupInfo, 6)
KEEL_FORWARD(clGetMemObjectInfo, 5)
KEEL_FORWARD(clGetPlatformIDs, 3)
KEEL_FORWARD(clGetPlatformInfo, 5)
KEEL_FORWARD(clGetProgramBuildInfo, 6)
KEEL_FORWARD(clGetProgramInfo, 5)
KEEL_FORWARD(clLinkProgram, 9)
KEEL_FORWARD(clReleaseCommandQueue, 1)
KEEL_FORWARD(clReleaseContext, 1)
KEEL_FORWARD(clReleaseDevice, 1)
KEEL_FORWARD(clReleaseEvent, 1)
KEEL_FORWARD(clReleaseKernel, 1)
KEEL_FORWARD(clReleaseMemObject, 1)
KEEL_FORWARD(clReleaseProgram, 1)
KEEL_FORWARD(clRetainCommandQueue, 1)
KEEL_FORWARD(clRetainContext, 1)
KEEL_FORWARD(clRetainDevice, 1)
KEEL_FORWARD(clRetainEvent, 1)
KEEL_FORWARD(clRetainKernel, 1)
KEEL_FORWARD(clRetainMemObject, 1)
KEEL_FORWARD(clRetainProgram, 1)
KEEL_FORWARD(clSetKernelArg, 4)
KEEL_FORWARD(clSetMemObjectDestructorCallback, 3)
KEEL_FORWARD(clWaitForEvents, 2)
