#include "backends/ocl/vendor_queries.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

constexpr const char* khronos_bus_info = "cl_khr_pci_bus_info";
constexpr const char* nvidia_queries = "cl_nv_device_attribute_query";
constexpr const char* amd_queries = "cl_amd_device_attribute_query";

// Older headers lack these.
constexpr cl_device_info pci_bus_info_khr = 0x410F;
constexpr cl_device_info pci_bus_id_nv = 0x4008;
constexpr cl_device_info pci_slot_id_nv = 0x4009;
constexpr cl_device_info pci_domain_id_nv = 0x400A;
constexpr cl_device_info topology_amd = 0x4037;
constexpr cl_device_info free_kilobytes_amd = 0x4039;

struct AmdTopology {
    static constexpr cl_uint pcie = 1;
    cl_uint type;
    std::array<cl_uchar, 17> unused;
    cl_uchar bus;
    cl_uchar device;
    cl_uchar function;
};

bool lists(const std::string& extensions, const char* name) {
    return std::ranges::count(split(extensions, ' '), name) != 0;
}

template <typename Answer>
std::optional<Answer> ask(const cl::Device& device, cl_device_info name) {
    Answer answer{};
    if (clGetDeviceInfo(device(), name, sizeof answer, &answer, nullptr) != CL_SUCCESS) return std::nullopt;
    return answer;
}

std::string address_text(cl_uint domain, cl_uint bus, cl_uint device, cl_uint function) {
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

/// NVIDIA's OpenCL has no query for it, but the management library comes with the same driver.
std::optional<std::size_t> free_memory_by_nvml(const std::string& pci_address) try {
#ifdef _WIN32
    const os::Path library = "nvml.dll";
#else
    const os::Path library = "libnvidia-ml.so.1";
#endif
    struct Memory {
        std::uint64_t total;
        std::uint64_t free;
        std::uint64_t used;
    };
    const auto start = reinterpret_cast<int (*)()>(os::load_symbol(library, "nvmlInit_v2"));
    const auto stop = reinterpret_cast<int (*)()>(os::load_symbol(library, "nvmlShutdown"));
    const auto find =
        reinterpret_cast<int (*)(const char*, void**)>(os::load_symbol(library, "nvmlDeviceGetHandleByPciBusId_v2"));
    const auto measure = reinterpret_cast<int (*)(void*, Memory*)>(os::load_symbol(library, "nvmlDeviceGetMemoryInfo"));
    if (start() != 0) return std::nullopt;
    void* card = nullptr;
    Memory memory{};
    const bool is_known = find(pci_address.c_str(), &card) == 0 && measure(card, &memory) == 0;
    stop();
    return is_known ? std::optional<std::size_t>(memory.free) : std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

}  // namespace

std::string pci_address_of(const cl::Device& device, const std::string& extensions) {
    if (lists(extensions, khronos_bus_info)) {
        if (const auto place = ask<std::array<cl_uint, 4>>(device, pci_bus_info_khr))
            return std::apply(address_text, *place);
    }
    if (lists(extensions, nvidia_queries)) {
        const auto bus = ask<cl_uint>(device, pci_bus_id_nv);
        const auto slot = ask<cl_uint>(device, pci_slot_id_nv);
        // The slot is PCI's byte of five bits for the device and three for the function.
        if (bus && slot)
            return address_text(ask<cl_uint>(device, pci_domain_id_nv).value_or(0), *bus, *slot >> 3, *slot & 7);
    }
    if (lists(extensions, amd_queries)) {
        const auto place = ask<AmdTopology>(device, topology_amd);
        if (place && place->type == AmdTopology::pcie)
            return address_text(0, place->bus, place->device, place->function);
    }
    return {};
}

std::optional<std::size_t> free_device_memory(const cl::Device& device, const DeviceReport& report) {
    if (lists(report.extensions, amd_queries)) {
        // The second number is the largest free block.
        if (const auto kilobytes = ask<std::array<std::size_t, 2>>(device, free_kilobytes_amd))
            return kilobytes->front() * 1024;
    }
    if (lists(report.extensions, nvidia_queries) && !report.pci_address.empty())
        return free_memory_by_nvml(report.pci_address);
    return std::nullopt;
}

}  // namespace keel::ocl
