// A command can fail after it was enqueued. clFinish still succeeds then, and only the command's event tells.
#pragma once

#include "backends/ocl/connection.hpp"

namespace keel::ocl {

struct Command {
    const char* action = nullptr;  ///< for a message, after "cannot". It must outlive the command
    int step = -1;                 ///< of a launch that has a time of its own
    Owned<cl::Event> event;
};

/// Throws an Error for the first command that failed. Those after it may have failed only because it did.
void check_outcomes(const Connection& device, const std::vector<Command>& commands);

}  // namespace keel::ocl
