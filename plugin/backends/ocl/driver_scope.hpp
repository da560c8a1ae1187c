#pragma once

#include "base/os_process.hpp"

namespace keel::ocl {

/// Lives around each call in which a driver may start up or run its compiler.
struct DriverScope {
    os::KeptSignalHandlers handlers;
    os::WaitableChildren children;
};

}  // namespace keel::ocl
