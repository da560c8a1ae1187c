// Why a GPU that Linux knows of is not in OpenCL's list.
#include <fmt/core.h>

#include <algorithm>

#include "backends/ocl/devices.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

namespace fs = std::filesystem;

struct SystemGpu {
    std::string driver;
    os::Path node;
};

std::vector<std::string> file_names(const os::Path& folder) {
    std::vector<std::string> names;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) names.push_back(entry.path().filename().string());
    std::ranges::sort(names);
    return names;
}

std::vector<SystemGpu> system_gpus(const os::Path& root) {
    std::vector<SystemGpu> gpus;
    std::error_code ignored;
    if (fs::exists(root / "dev/nvidiactl", ignored)) gpus.push_back({"nvidia", root / "dev/nvidiactl"});
    if (fs::exists(root / "dev/mali0", ignored)) gpus.push_back({"mali", root / "dev/mali0"});
    for (const std::string& name : file_names(root / "sys/class/drm")) {
        if (!name.starts_with("renderD")) continue;
        const std::string driver =
            fs::read_symlink(root / "sys/class/drm" / name / "device/driver", ignored).filename().string();
        if (std::ranges::count(gpus, driver, &SystemGpu::driver) == 0)
            gpus.push_back({driver, root / "dev/dri" / name});
    }
    return gpus;
}

bool mentions_any(const std::string& text, const std::vector<std::string_view>& words) {
    return std::ranges::any_of(words,
                               [&](std::string_view word) { return lower_case(text).find(word) != std::string::npos; });
}

std::string cause(const GpuVendor& vendor, const SystemGpu& gpu, const os::Path& icd_folder) {
    if (!os::can_read_and_write(gpu.node)) {
        return fmt::format("there is no access to {}. Join the group that owns it, or pass it to the container",
                           gpu.node.string());
    }
    const std::string icd_files = join(file_names(icd_folder), " ");
    if (mentions_any(icd_files, vendor.icd_names))
        return "its .icd file is there, but the driver that it names gave no device";
    if (mentions_any(icd_files, {"rusticl"}) && gpu.driver != "nvidia" && !os::environment("RUSTICL_ENABLE")) {
        return "Mesa's Rusticl hides it until RUSTICL_ENABLE names its driver";
    }
    return fmt::format("{} has no .icd file for it: {}", icd_folder.string(), vendor.advice);
}

}  // namespace

std::vector<std::string> explain_missing_gpus(const std::vector<DeviceReport>& listed, const os::Path& root) {
    const auto chosen_folder = root == "/" ? os::environment("OCL_ICD_VENDORS") : std::nullopt;
    const os::Path icd_folder = chosen_folder ? os::Path(*chosen_folder) : root / "etc/OpenCL/vendors";
    std::vector<std::string> notes;
    for (const SystemGpu& gpu : system_gpus(root)) {
        for (const GpuVendor& vendor : gpu_vendors()) {
            const auto is_this = [&](const DeviceReport& report) {
                return !report.is_cpu && mentions_any(report.vendor + " " + report.name, vendor.opencl_names);
            };
            if (std::ranges::count(vendor.kernel_drivers, gpu.driver) == 0 || std::ranges::any_of(listed, is_this))
                continue;
            notes.push_back(fmt::format("The {} GPU is not listed: {}", vendor.name, cause(vendor, gpu, icd_folder)));
        }
    }
    return notes;
}

}  // namespace keel::ocl
