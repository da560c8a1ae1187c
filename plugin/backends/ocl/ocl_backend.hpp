// An OpenCL device as a backend.
#pragma once

#include <memory>
#include <optional>

#include "backends/backend.hpp"
#include "backends/ocl/disk_cache.hpp"
#include "keel/remote.hpp"

namespace keel::ocl {

class Device;

/// Opens `cl:index`, in an application's context if one is given. Backends on one Device share its programs in memory.
std::shared_ptr<Device> open_device(std::size_t index, _cl_context* context = nullptr);

/// N of each `cl:N` that an application's context holds.
std::vector<std::size_t> devices_in(_cl_context* context);

/// Null for no device.
_cl_context* context_of(const Device* device);

/// Such a device has to be opened again.
bool was_lost(const Device& device);

struct BackendOptions {
    std::optional<os::Path> cache_directory;
    std::optional<std::uintmax_t> most_cache_bytes;
    std::optional<os::Path> kernel_directory;
    std::optional<DeviceFacts> facts;   ///< in place of the probed ones, to run another device's choices here
    bool tries_vendor_kernels = false;  ///< on a GPU, before their first use. A check or a race judges them itself
    bool chains_launches = true;
    std::optional<os::Path> tuning_directory;
    ShippedFolders shipped_caches;
    BuildAhead build_ahead = BuildAhead::no;
    bool shows_progress = false;
};

std::unique_ptr<Backend> create_backend(const std::shared_ptr<Device>& device, const BackendOptions& options);

}  // namespace keel::ocl
