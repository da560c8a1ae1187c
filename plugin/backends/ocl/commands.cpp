#include "backends/ocl/commands.hpp"

#include "base/errors.hpp"

namespace keel::ocl {

void check_outcomes(const Connection& device, const std::vector<Command>& commands) {
    for (const Command& command : commands) {
        cl_int state = CL_COMPLETE;
        device.check(command.event.getInfo(CL_EVENT_COMMAND_EXECUTION_STATUS, &state), "read the state of a command");
        if (state >= CL_COMPLETE) continue;
        if (means_no_memory(state) || state == CL_OUT_OF_RESOURCES) device.check(state, command.action);
        device.check_presence(state, command.action);
        fail("cannot {}: the command failed on device cl:{} (OpenCL status {}){}", command.action, device.index, state,
             runs_a_linker(find_devices()[device.index])
                 ? ". PoCL links a kernel as it first runs, and needs `ld` on PATH and room in its cache folder"
                 : "");
    }
}

}  // namespace keel::ocl
