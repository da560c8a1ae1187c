// From a device's name to its backend.
#pragma once

#include <map>
#include <mutex>

#include "backends/ocl/ocl_backend.hpp"
#include "runtime/settings.hpp"

namespace keel {

/// "cl:N", "onednn" or "cpu". For "auto" it is the best there is, with one line on standard error if that is no GPU.
/// OpenVINO's "CPU" and "GPU" are the best of their kind. Only "cpu" is the fallback.
std::string resolve_device(const std::string& name);

/// N of a resolved "cl:N".
std::optional<std::size_t> opencl_index(const std::string& device);

/// Keeps OpenCL devices open, so that models share their programs.
class Devices {
public:
    /// `opened` is that device in a given context. Without it, the context is the one that this process shares.
    std::shared_ptr<Backend> create_backend(const std::string& device, const Settings& settings,
                                            const std::optional<DeviceFacts>& facts = std::nullopt,
                                            std::shared_ptr<ocl::Device> opened = nullptr);

private:
    std::mutex mutex_;
    std::map<std::size_t, std::shared_ptr<ocl::Device>> open_;
};

}  // namespace keel
