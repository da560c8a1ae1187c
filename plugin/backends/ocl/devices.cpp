#include <algorithm>
#include <atomic>
#include <climits>

#include "backends/ocl/driver_scope.hpp"
#include "backends/ocl/opencl.hpp"
#include "backends/ocl/vendor_queries.hpp"
#include "base/errors.hpp"

namespace keel::ocl {
namespace {

constexpr std::string_view fork_advice =
    "this process is a fork of one that had already used OpenCL, and no driver survives that. Start workers by spawn, "
    "or fork before Keel first looks for devices, or compile the model here for `auto`";

/// Of the process that started the drivers.
std::atomic<unsigned> forks_at_start = UINT_MAX;

struct Found {
    cl::Device handle;
    DeviceReport report;
};

/// Counts the queries that fail, whose answers would otherwise pass for zeros.
template <typename Handle>
struct Asked {
    template <cl_uint name>
    auto getInfo() const {
        cl_int status = CL_SUCCESS;
        auto answer = handle.template getInfo<name>(&status);
        note(status);
        return answer;
    }

    /// A query that the driver does not know has not failed.
    void note(cl_int status) const { failures += status != CL_SUCCESS && status != CL_INVALID_VALUE ? 1 : 0; }

    const Handle& handle;
    int& failures;
};

std::int64_t largest_image(const Asked<cl::Device>& device) {
    if (device.getInfo<CL_DEVICE_IMAGE_SUPPORT>() == CL_FALSE) return 0;
    std::size_t pixels = 0;
    device.note(device.handle.getInfo(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, &pixels));
    // A kernel counts pixels in an int.
    return static_cast<std::int64_t>(std::min<std::size_t>(pixels, INT_MAX));
}

DeviceReport describe(const Asked<cl::Platform>& platform, const Asked<cl::Device>& device) {
    const bool full_profile = device.getInfo<CL_DEVICE_PROFILE>() == "FULL_PROFILE";
    const bool is_cpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0;
    const std::string extensions = device.getInfo<CL_DEVICE_EXTENSIONS>();
    cl_bool unified_memory = CL_FALSE;
    device.note(device.handle.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &unified_memory));
    return {
        .name = device.getInfo<CL_DEVICE_NAME>(),
        .vendor = device.getInfo<CL_DEVICE_VENDOR>(),
        .platform = platform.getInfo<CL_PLATFORM_NAME>(),
        .driver = device.getInfo<CL_DRIVER_VERSION>(),
        .version = platform.getInfo<CL_PLATFORM_VERSION>() + " " + device.getInfo<CL_DEVICE_VERSION>(),
        .language = device.getInfo<CL_DEVICE_OPENCL_C_VERSION>(),
        .extensions = extensions,
        .pci_address = pci_address_of(device.handle, extensions),
        .is_cpu = is_cpu,
        .is_available = device.getInfo<CL_DEVICE_AVAILABLE>() != CL_FALSE,
        .has_compiler = device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != CL_FALSE,
        .is_little_endian = device.getInfo<CL_DEVICE_ENDIAN_LITTLE>() != CL_FALSE,
        .has_64_bit_integers = full_profile || extensions.find("cles_khr_int64") != std::string::npos,
        .shares_host_memory = unified_memory != CL_FALSE,
        .has_dedicated_local_memory = device.getInfo<CL_DEVICE_LOCAL_MEM_TYPE>() == CL_LOCAL,
        .compute_units = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
        .memory = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()),
        .largest_buffer = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
        .largest_image = largest_image(device),
        .local_memory = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>()),
        .largest_group = static_cast<std::int64_t>(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>()),
        .native_float_width = static_cast<int>(device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>()),
        .host = os::cpu_features(),
    };
}

struct Inventory {
    std::vector<cl::Device> handles;
    std::vector<DeviceReport> reports;
};

/// Asks once more after a failure, since the inventory lasts as long as the process.
template <typename Ask>
bool succeeds(const Ask& ask) {
    if (ask() == CL_SUCCESS) return true;
    return ask() == CL_SUCCESS;
}

/// PoCL lists no device where it cannot make its cache folder, and with no home it shares one in /tmp with all users.
std::optional<os::Path> folder_for_pocl() {
    if (os::environment("POCL_CACHE_DIR")) return std::nullopt;
    const std::optional<os::Path> usual = os::user_cache_directory();
    if (usual && os::can_make_directory(*usual / "pocl" / "kcache")) return std::nullopt;
    const std::optional<os::Path> spare = os::spare_cache_directory();
    return spare ? std::optional(*spare / "pocl") : std::nullopt;
}

Inventory take_inventory() {
    if (!has_loader()) return {};
    forks_at_start = os::fork_count();
    const DriverScope scope;
    std::optional<os::TemporaryVariable> pocl_folder;
    if (const auto folder = folder_for_pocl()) pocl_folder.emplace("POCL_CACHE_DIR", *folder);

    std::vector<Found> found;
    std::vector<cl::Platform> platforms;
    if (!succeeds([&] { return cl::Platform::get(&platforms); })) return {};
    for (const cl::Platform& platform : platforms) {
        std::vector<cl::Device> devices;
        if (!succeeds([&] { return platform.getDevices(CL_DEVICE_TYPE_ALL, &devices); })) continue;
        for (const cl::Device& device : devices) {
            DeviceReport& report = found.emplace_back(Found{device}).report;
            const bool is_known = succeeds([&] {
                int failures = 0;
                report = describe({platform, failures}, {device, failures});
                return failures == 0 ? CL_SUCCESS : CL_INVALID_DEVICE;
            });
            if (!is_known) report.is_available = false;
        }
    }
    std::ranges::stable_sort(found, is_preferred, &Found::report);
    Inventory inventory;
    for (const Found& entry : found) {
        inventory.handles.push_back(entry.handle);
        inventory.reports.push_back(entry.report);
    }
    return inventory;
}

const Inventory& inventory() {
    // Never destroyed: a driver may be gone by the time that static destructors run.
    static const Inventory* const devices = new Inventory(take_inventory());
    return *devices;
}

}  // namespace

const std::vector<DeviceReport>& find_devices() {
    return inventory().reports;
}

bool drivers_were_forked() {
    return os::fork_count() > forks_at_start;
}

void check_not_forked() {
    if (drivers_were_forked()) fail("{}", fork_advice);
}

std::string why_unavailable(std::size_t index) {
    return drivers_were_forked() ? std::string(fork_advice) : why_unusable(find_devices().at(index));
}

std::optional<std::size_t> free_memory(std::size_t index) {
    const DeviceReport& report = find_devices().at(index);
    if (report.is_cpu || report.shares_host_memory) return os::available_memory();
    if (drivers_were_forked()) return std::nullopt;
    return free_device_memory(device_handle(index), report);
}

cl::Device device_handle(std::size_t index) {
    return inventory().handles.at(index);
}

}  // namespace keel::ocl
