// An open OpenCL device, which tells a call that failed from a device that is gone.
#pragma once

#include <atomic>

#include "backends/ocl/opencl.hpp"

namespace keel::ocl {

class Connection {
public:
    /// Retains the application's context, or where that is null makes its own.
    explicit Connection(std::size_t number, cl_context given = nullptr);
    ~Connection();
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    /// Throws an Error that names the action and the status, and says so where the device is lost.
    void check(cl_int status, std::string_view action) const;

    /// For a failure that has a way round it, unless the device is lost.
    void check_presence(cl_int status, std::string_view action) const;

    /// Its context is of no more use then, even if the driver brings the device back.
    bool was_lost() const { return was_lost_; }

    const std::size_t index;
    const cl::Device handle;
    const Owned<cl::Context> context;

private:
    cl_int try_smallest_work() const;

    const bool owns_context_;
    mutable std::atomic<bool> was_lost_ = false;
};

}  // namespace keel::ocl
