#include "runtime/devices.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "backends/ocl/devices.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/ocl/progress.hpp"
#include "backends/onednn/loader.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "runtime/as_gpu.hpp"

namespace keel {
namespace {

/// The OpenCL devices of a kind that are fit for real work, best first.
std::vector<std::string> usable_devices(bool is_cpu) {
    std::vector<std::string> ids;
    const std::vector<DeviceReport>& found = ocl::find_devices();
    for (std::size_t index = 0; index < found.size(); ++index) {
        if (found[index].is_cpu == is_cpu && ocl::why_unavailable(index).empty() && !is_simulated(found[index]))
            ids.push_back(fmt::format("cl:{}", index));
    }
    return ids;
}

std::string without_opencl() {
    std::string device = onednn::why_unavailable().empty() ? "onednn" : "cpu";
    if (ocl::drivers_were_forked() && !ocl::find_devices().empty()) {
        warn_once("fork", fmt::format("OpenCL does not survive a fork, so this process runs on `{}`", device));
    } else {
        warn_once("auto", ocl::with_driver_advice(
                              fmt::format("no GPU or other OpenCL device was found, so this runs on `{}`", device)) +
                              ". `keel devices` shows more");
    }
    return device;
}

std::string best_cpu() {
    const std::vector<std::string> cpus = usable_devices(true);
    if (!cpus.empty()) return cpus[0];
    return usable_devices(false).empty() ? without_opencl() : onednn::why_unavailable().empty() ? "onednn" : "cpu";
}

std::string choose_automatically() {
    if (const auto gpus = usable_devices(false); !gpus.empty()) return gpus[0];
    std::string device = best_cpu();
    if (const auto index = opencl_index(device)) {
        warn_once("auto", ocl::with_driver_advice(
                              fmt::format("no GPU was found, so this runs on the CPU through OpenCL, on {} ({})",
                                          device, ocl::find_devices()[*index].name)));
    }
    return device;
}

/// N of OpenVINO's "GPU.N", in lower case.
std::optional<std::size_t> gpu_number(const std::string& device) {
    if (device == "gpu") return 0;
    const auto number = device.starts_with("gpu.") ? parse_integer(device.substr(4)) : std::nullopt;
    return number && *number >= 0 ? std::optional(static_cast<std::size_t>(*number)) : std::nullopt;
}

std::string choose_gpu(const std::string& name, std::size_t number) {
    const std::vector<std::string> gpus = usable_devices(false);
    if (number < gpus.size()) return gpus[number];
    if (ocl::drivers_were_forked() && !ocl::find_devices().empty())
        refuse("device '{}' is unusable: {}", name, ocl::why_unavailable(0));
    refuse("there is no device '{}': OpenCL lists {} usable GPUs. `keel devices` shows them", name, gpus.size());
}

/// OpenVINO's "AUTO:GPU,CPU" takes the first that is there.
std::string choose_first_of(const std::string& name, const std::vector<std::string>& candidates) {
    for (const std::string& candidate : candidates) {
        const auto number = gpu_number(lower_case(candidate));
        if (!number || *number < usable_devices(false).size()) return resolve_device(candidate);
    }
    refuse("there is no device '{}': none of those that it lists is usable. `keel devices` shows why", name);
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

std::shared_ptr<Backend> backend_as(const NamedGpu& gpu, const std::string& device, Settings settings, Devices& devices,
                                    const std::shared_ptr<ocl::Device>& opened) {
    if (device == "cpu") return describe_gpu(gpu, settings.kernel_directory);
    const auto index = opencl_index(device);
    if (!index) refuse("KEEL_AS_GPU needs an OpenCL device or `cpu`, and not '{}'", device);
    const DeviceFacts host = ocl::probed_facts(*index, ocl::DiskCache(settings.cache_directory));
    settings.values.erase("KEEL_AS_GPU");
    settings.uses_tuning = false;
    return imitate_gpu(gpu, devices.create_backend(device, settings, twin_facts(gpu.facts(), host), opened));
}

}  // namespace

std::optional<std::size_t> opencl_index(const std::string& device) {
    const auto index = device.starts_with("cl:") ? parse_integer(device.substr(3)) : std::nullopt;
    return index && *index >= 0 ? std::optional(static_cast<std::size_t>(*index)) : std::nullopt;
}

std::string resolve_device(const std::string& name) {
    std::string device = lower_case(trim(name));
    if (device == "auto") return choose_automatically();
    if (device.starts_with("auto:")) return choose_first_of(name, split(trim(name).substr(5), ','));
    if (trim(name) == "CPU") return best_cpu();
    if (const auto number = gpu_number(device)) return choose_gpu(name, *number);
    if (device == "cpu") return device;
    const auto index = opencl_index(device);
    if (device != "onednn" && !index)
        refuse("there is no device '{}': use auto, cl:N, onednn or cpu, or OpenVINO's CPU or GPU", name);
    if (index && *index >= ocl::find_devices().size()) {
        refuse("there is no device '{}': OpenCL lists {}. `keel devices` shows them", name, ocl::find_devices().size());
    }
    const std::string obstacle = index ? ocl::why_unavailable(*index) : onednn::why_unavailable();
    if (!obstacle.empty()) refuse("device '{}' is unusable: {}", name, obstacle);
    return device;
}

std::shared_ptr<Backend> Devices::create_backend(const std::string& device, const Settings& settings,
                                                 const std::optional<DeviceFacts>& facts,
                                                 std::shared_ptr<ocl::Device> opened) {
    const std::string resolved = resolve_device(device);
    if (const auto gpu = settings.values.find("KEEL_AS_GPU"); gpu != settings.values.end() && !gpu->second.empty()) {
        if (facts) refuse("KEEL_AS_GPU does not apply here: checks and tuning are of the device itself");
        return backend_as(named_gpu(gpu->second), resolved, settings, *this, opened);
    }
    if (resolved == "onednn") return onednn::create_backend();
    const auto index = opencl_index(resolved);
    if (!index) return std::make_shared<cpu::CpuBackend>();

    const std::lock_guard lock(mutex_);
    const ocl::ShippedFolders shipped = {settings.shipped_cache, settings.filled_cache};
    // In exclusive-process mode the probes' helper can open the device only while this process has not. PoCL has no
    // such mode, and is probed while the weights load.
    std::optional<DeviceFacts> known = facts;
    if (!known && !ocl::builds_in_helpers(*index)) {
        const ocl::ShownWait shown(settings.shows_progress, [] { return "probing the device's instructions, once"; });
        known = ocl::probed_facts(*index, ocl::DiskCache(settings.cache_directory, std::nullopt, shipped));
    }
    if (!opened) opened = open_[*index] = shared_device(*index);
    return ocl::create_backend(opened,
                               {.cache_directory = settings.cache_directory,
                                .most_cache_bytes = settings.most_cache_bytes,
                                .kernel_directory = settings.kernel_directory,
                                .facts = known,
                                .tries_vendor_kernels = !facts,
                                .chains_launches = settings.chains_launches,
                                .tuning_directory = settings.uses_tuning ? settings.tuning_directory : std::nullopt,
                                .shipped_caches = shipped,
                                // A profile must time the kernels that it names.
                                .build_ahead = facts || settings.profiling ? BuildAhead::no : settings.build_ahead,
                                .shows_progress = settings.shows_progress && !facts});
}

}  // namespace keel
