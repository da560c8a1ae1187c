// The OpenCL devices of this machine.
#pragma once

#include <string>
#include <vector>

#include "kernel_selector/device_facts.hpp"

namespace keel::ocl {

/// Best first. `cl:N` is entry N.
const std::vector<DeviceReport>& find_devices();

/// Whether this process is a fork of one that had started the drivers. Their threads are gone, so a call could hang.
bool drivers_were_forked();

/// Empty where `cl:index` can be used, in this process.
std::string why_unavailable(std::size_t index);

/// In bytes, where the driver or the system can tell.
std::optional<std::size_t> free_memory(std::size_t index);

/// Whether the system has libOpenCL, through which drivers are found.
bool has_loader();

/// Where GPUs are looked for. A test gives a system of its own.
struct System {
    os::Path root = "/";  ///< of /sys, /dev and /etc
    bool has_loader = ocl::has_loader();
};

/// For each GPU that the system has and OpenCL does not list, why not.
std::vector<std::string> explain_missing_gpus(const std::vector<DeviceReport>& listed, const System& system = {});

/// A message that says that no GPU is used, followed by what to install on this system, in one line.
std::string with_driver_advice(const std::string& message, const std::vector<DeviceReport>& listed = find_devices(),
                               const System& system = {});

}  // namespace keel::ocl
