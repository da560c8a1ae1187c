#include "runtime/devices.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "ocl/devices.hpp"
#include "onednn/loader.hpp"

namespace keel {
namespace {

std::string choose_automatically() {
    const std::vector<DeviceReport>& found = ocl::find_devices();
    if (!found.empty() && why_unusable(found[0]).empty() && !is_simulated(found[0])) {
        if (found[0].is_cpu)
            warn_once("auto", fmt::format("no GPU was found, so this runs on the CPU through OpenCL, on cl:0 ({})",
                                          found[0].name));
        return "cl:0";
    }
    std::string device = onednn::why_unavailable().empty() ? "onednn" : "cpu";
    warn_once(
        "auto",
        fmt::format("no GPU or other OpenCL device was found, so this runs on `{}`. `keel devices` says why", device));
    return device;
}

/// Cores share a device. On PoCL each program that is loaded again costs memory for as long as any context lives.
std::shared_ptr<ocl::Device> shared_device(std::size_t index) {
    static std::mutex mutex;
    static std::map<std::size_t, std::weak_ptr<ocl::Device>> all;
    const std::lock_guard lock(mutex);
    std::shared_ptr<ocl::Device> device = all[index].lock();
    if (!device || ocl::was_lost(*device)) all[index] = device = ocl::open_device(index);
    return device;
}

}  // namespace

std::optional<std::size_t> opencl_index(const std::string& device) {
    const auto index = device.starts_with("cl:") ? parse_integer(device.substr(3)) : std::nullopt;
    return index && *index >= 0 ? std::optional(static_cast<std::size_t>(*index)) : std::nullopt;
}

std::string resolve_device(const std::string& name) {
    std::string device = lower_case(trim(name));
    if (device == "auto") return choose_automatically();
    if (device == "cpu") return device;
    const auto index = opencl_index(device);
    if (device != "onednn" && !index) refuse("there is no device '{}': use auto, cl:N, onednn or cpu", name);
    if (index && *index >= ocl::find_devices().size()) {
        refuse("there is no device '{}': OpenCL lists {}. `keel devices` shows them", name, ocl::find_devices().size());
    }
    const std::string obstacle = index ? why_unusable(ocl::find_devices()[*index]) : onednn::why_unavailable();
    if (!obstacle.empty()) refuse("device '{}' is unusable: {}", name, obstacle);
    return device;
}

std::shared_ptr<Backend> Devices::create_backend(const std::string& device, const Settings& settings,
                                                 const std::optional<DeviceFacts>& facts) {
    const std::string resolved = resolve_device(device);
    if (resolved == "onednn") return onednn::create_backend();
    const auto index = opencl_index(resolved);
    if (!index) return std::make_shared<cpu::CpuBackend>();

    const std::lock_guard lock(mutex_);
    std::shared_ptr<ocl::Device>& open = open_[*index];
    if (!open || ocl::was_lost(*open)) open = shared_device(*index);
    return ocl::create_backend(open,
                               {.cache_directory = settings.cache_directory,
                                .most_cache_bytes = settings.most_cache_bytes,
                                .kernel_directory = settings.kernel_directory,
                                .facts = facts,
                                .chains_launches = settings.chains_launches,
                                .tuning_directory = settings.uses_tuning ? settings.tuning_directory : std::nullopt});
}

}  // namespace keel
