#include "backends/ocl/connection.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/errors.hpp"
#include "base/stopwatch.hpp"

namespace keel::ocl {
namespace {

cl::Context retained(cl_context context) {
    check(clRetainContext(context), "retain the application's context");
    return cl::Context(context);
}

}  // namespace

Connection::Connection(std::size_t number, cl_context given)
    : index(number),
      handle(device_handle(number)),
      context(given != nullptr ? retained(given) : create_context(handle)),
      owns_context_(given == nullptr) {}

/// A driver's threads drop their references a moment after the last wait. Where PoCL frees a context on one of those,
/// it can keep its compiler's memory for good, so this one is made the last.
Connection::~Connection() {
    if (drivers_were_forked() || !owns_context_) return;
    constexpr double most_milliseconds = 100;
    const Stopwatch waited;
    cl_uint references = 0;
    while (context.getInfo(CL_CONTEXT_REFERENCE_COUNT, &references) == CL_SUCCESS && references > 1 &&
           waited.milliseconds() < most_milliseconds)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
}

cl_int Connection::try_smallest_work() const {
    cl_int status = CL_SUCCESS;
    const cl::CommandQueue queue(context, handle, 0, &status);
    if (status != CL_SUCCESS) return status;
    static constexpr cl_int word = 0;
    const cl::Buffer buffer(context, CL_MEM_READ_WRITE, sizeof word, nullptr, &status);
    cl::Event event;
    if (status == CL_SUCCESS)
        status = queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, sizeof word, &word, nullptr, &event);
    cl_int state = CL_COMPLETE;
    if (status == CL_SUCCESS) status = event.getInfo(CL_EVENT_COMMAND_EXECUTION_STATUS, &state);
    return status != CL_SUCCESS ? status : std::min(state, CL_SUCCESS);
}

/// OpenCL has no status for a lost device, and each driver borrows another. So the device is asked to do something.
void Connection::check_presence(cl_int status, std::string_view action) const {
    if (status == CL_SUCCESS || means_no_memory(status)) return;
    const cl_int answer = try_smallest_work();
    if (answer == CL_SUCCESS || means_no_memory(answer)) return;
    was_lost_ = true;
    fail(
        "cannot {}: device cl:{} ({}) is lost, and takes no work at all (OpenCL status {}). Once its driver has "
        "recovered, load the model again",
        action, index, find_devices()[index].name, status);
}

void Connection::check(cl_int status, std::string_view action) const {
    if (status == CL_SUCCESS) return;
    check_presence(status, action);
    ocl::check(status, action);
}

}  // namespace keel::ocl
