// What OpenCL itself cannot tell of a device, and an extension or a vendor's library can.
#pragma once

#include "backends/ocl/opencl.hpp"

namespace keel::ocl {

/// As 0000:c1:00.0, or empty.
std::string pci_address_of(const cl::Device& device, const std::string& extensions);

/// The bytes of a card's own memory that no program holds.
std::optional<std::size_t> free_device_memory(const cl::Device& device, const DeviceReport& report);

}  // namespace keel::ocl
