// keel-host-time MODEL: the host's time for a decoding step of a stateful decoder from Optimum, on cl:0.
// It uses only the public API, so LD_LIBRARY_PATH can point it at another build of libkeel.so.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <numeric>

#include "keel/keel.hpp"

namespace {

constexpr std::int64_t prompt_tokens = 256;
constexpr std::int64_t warm_steps = 8;
constexpr std::int64_t timed_steps = 200;

double milliseconds_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

thread_local double in_driver = 0;

template <typename Function, typename... Arguments>
cl_int timed(Function* function, Arguments... arguments) {
    const double start = milliseconds_on(CLOCK_MONOTONIC);
    const cl_int status = function(arguments...);
    in_driver += milliseconds_on(CLOCK_MONOTONIC) - start;
    return status;
}

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
}

}  // namespace

// The calls of a decoding step. These definitions take the place of the loader's.
#define TIMED(name, parameters, ...)                                                               \
    extern "C" __attribute__((visibility("default"))) cl_int name parameters {                     \
        static const auto real =                                                                   \
            reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name)); \
        return timed(real, __VA_ARGS__);                                                           \
    }
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
TIMED(clFinish, (cl_command_queue queue), queue)
TIMED(clFlush, (cl_command_queue queue), queue)
TIMED(clWaitForEvents, (cl_uint count, const cl_event* events), count, events)
TIMED(clReleaseEvent, (cl_event event), event)
TIMED(clEnqueueMarkerWithWaitList, (cl_command_queue queue, cl_uint count, const cl_event* after, cl_event* event),
      queue, count, after, event)
TIMED(clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t size, const void* value), kernel, index, size, value)
TIMED(clEnqueueNDRangeKernel,
      (cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t* offset, const size_t* global,
       const size_t* local, cl_uint count, const cl_event* after, cl_event* event),
      queue, kernel, axes, offset, global, local, count, after, event)
TIMED(clEnqueueReadBuffer,
      (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void* data, cl_uint count,
       const cl_event* after, cl_event* event),
      queue, buffer, blocks, offset, size, data, count, after, event)
TIMED(clEnqueueWriteBuffer,
      (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void* data,
       cl_uint count, const cl_event* after, cl_event* event),
      queue, buffer, blocks, offset, size, data, count, after, event)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(int count, char** arguments) try {
    using keel::ElementType;
    if (count != 2) throw keel::InputError("give the model's folder");
    keel::InferRequest request = keel::Core().compile_model(arguments[1], "cl:0").create_infer_request();
    std::vector<std::int64_t> positions(prompt_tokens + warm_steps + timed_steps);
    std::iota(positions.begin(), positions.end(), 0);
    std::vector<std::int64_t> mask(positions.size(), 1);
    std::int32_t beam = 0;
    std::int64_t length = 0;
    const auto set_inputs = [&](std::int64_t tokens) {
        for (const char* name : {"input_ids", "position_ids"})
            request.set_tensor(name, {ElementType::i64, {1, tokens}, &positions[length]});
        request.set_tensor("attention_mask", {ElementType::i64, {1, length += tokens}, mask.data()});
        request.set_tensor("beam_idx", {ElementType::i32, {1}, &beam});
    };
    set_inputs(prompt_tokens);
    request.infer();

    std::vector<double> own;
    std::vector<double> thread;
    std::vector<double> whole;
    for (std::int64_t step = -warm_steps; step < timed_steps; ++step) {
        set_inputs(1);
        in_driver = 0;
        const double thread_start = milliseconds_on(CLOCK_THREAD_CPUTIME_ID);
        const double start = milliseconds_on(CLOCK_MONOTONIC);
        request.infer();
        const double elapsed = milliseconds_on(CLOCK_MONOTONIC) - start;
        if (step < 0) continue;
        thread.push_back(milliseconds_on(CLOCK_THREAD_CPUTIME_ID) - thread_start);
        own.push_back(elapsed - in_driver);
        whole.push_back(elapsed);
    }
    std::printf("medians in ms: %.3f outside the driver, %.3f on the calling thread's CPU clock, %.3f for the step\n",
                median(own), median(thread), median(whole));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
