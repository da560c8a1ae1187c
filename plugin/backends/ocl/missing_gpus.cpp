// Why a GPU that Linux knows of is not in OpenCL's list, and what to install.
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "backends/ocl/devices.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

namespace fs = std::filesystem;

struct SystemGpu {
    const GpuVendor* vendor;
    std::string driver;  ///< the kernel's, if one has taken it
    os::Path node;
};

std::vector<std::string> file_names(const os::Path& folder) {
    std::vector<std::string> names;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) names.push_back(entry.path().filename().string());
    std::ranges::sort(names);
    return names;
}

std::string first_word(const os::Path& file) {
    std::string word;
    std::ifstream(file) >> word;
    return word;
}

/// The first of each vendor.
std::vector<SystemGpu> system_gpus(const os::Path& root) {
    std::vector<SystemGpu> gpus;
    const auto add = [&](const GpuVendor& vendor, const std::string& driver, const os::Path& node) {
        if (std::ranges::count(gpus, &vendor, &SystemGpu::vendor) == 0) gpus.push_back({&vendor, driver, node});
    };
    const auto add_driven = [&](const std::string& driver, const os::Path& node) {
        for (const GpuVendor& vendor : gpu_vendors()) {
            if (std::ranges::count(vendor.kernel_drivers, driver) != 0) add(vendor, driver, node);
        }
    };
    std::error_code ignored;
    for (const auto& [driver, node] : {std::pair{"nvidia", "nvidiactl"}, {"mali", "mali0"}, {"kgsl", "kgsl-3d0"}}) {
        if (fs::exists(root / "dev" / node, ignored)) add_driven(driver, root / "dev" / node);
    }
    for (const std::string& name : file_names(root / "sys/class/drm")) {
        if (!name.starts_with("renderD")) continue;
        add_driven(fs::read_symlink(root / "sys/class/drm" / name / "device/driver", ignored).filename().string(),
                   root / "dev/dri" / name);
    }
    constexpr std::string_view display_class = "0x03";
    for (const std::string& name : file_names(root / "sys/bus/pci/devices")) {
        const os::Path card = root / "sys/bus/pci/devices" / name;
        if (!first_word(card / "class").starts_with(display_class) || fs::is_symlink(card / "driver", ignored))
            continue;
        for (const GpuVendor& vendor : gpu_vendors()) {
            if (!vendor.pci_vendor.empty() && vendor.pci_vendor == first_word(card / "vendor")) add(vendor, "", "");
        }
    }
    return gpus;
}

bool mentions_any(const std::string& text, const std::vector<std::string_view>& words) {
    return std::ranges::any_of(words,
                               [&](std::string_view word) { return lower_case(text).find(word) != std::string::npos; });
}

std::string cause(const SystemGpu& gpu, const System& system) {
    const auto chosen_folder = system.root == "/" ? os::environment("OCL_ICD_VENDORS") : std::nullopt;
    const os::Path icd_folder = chosen_folder ? os::Path(*chosen_folder) : system.root / "etc/OpenCL/vendors";
    const std::string icd_files = join(file_names(icd_folder), " ");
    const bool has_icd = mentions_any(icd_files, gpu.vendor->icd_names);
    const std::string then = has_icd ? "" : fmt::format(". Then {}", gpu.vendor->advice);
    if (gpu.driver.empty()) return "it has no kernel driver. Install or load one" + then;
    if (!os::can_read_and_write(gpu.node)) {
        return fmt::format("there is no access to {}. Join the group that owns it, or pass it to the container{}",
                           gpu.node.string(), then);
    }
    if (has_icd && !system.has_loader) return "its .icd file is there, and only that library is missing";
    if (has_icd) return "its .icd file is there, but the driver that it names gave no device";
    if (mentions_any(icd_files, {"rusticl"}) && gpu.driver != "nvidia" && !os::environment("RUSTICL_ENABLE")) {
        return "Mesa's Rusticl hides it until RUSTICL_ENABLE names its driver";
    }
    return fmt::format("{} has no .icd file for it: {}", icd_folder.string(), gpu.vendor->advice);
}

}  // namespace

std::vector<std::string> explain_missing_gpus(const std::vector<DeviceReport>& listed, const System& system) {
    std::vector<std::string> notes;
    if (!system.has_loader) notes.emplace_back("There is no libOpenCL.so.1: install ocl-icd-libopencl1");
    for (const SystemGpu& gpu : system_gpus(system.root)) {
        const auto is_this = [&](const DeviceReport& report) {
            return !report.is_cpu && mentions_any(report.vendor + " " + report.name, gpu.vendor->opencl_names);
        };
        if (std::ranges::none_of(listed, is_this))
            notes.push_back(fmt::format("The {} GPU is not listed: {}", gpu.vendor->name, cause(gpu, system)));
    }
    return notes;
}

std::string with_driver_advice(const std::string& message, const std::vector<DeviceReport>& listed,
                               const System& system) {
    std::vector<std::string> sentences = explain_missing_gpus(listed, system);
    sentences.insert(sentences.begin(), message);
    if (listed.empty() && system_gpus(system.root).empty())
        sentences.emplace_back("To run the kernels on the CPU, install pocl-opencl-icd");
    return join(sentences, ". ");
}

}  // namespace keel::ocl
