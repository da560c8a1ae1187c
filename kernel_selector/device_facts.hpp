// What the selector knows of a device. Only device_facts.cpp looks at names of vendors and runtimes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/os.hpp"

namespace keel {

enum class DeviceClass { cpu, gpu };

/// A way to reach an instruction. `portable` is the twin of any other: plain OpenCL C with the same lanes.
enum class Route {
    none,
    portable,
    avx2,
    avx2_assembly,
    avx2_vnni,  ///< the same, with the dot product of AVX-VNNI
    vnni_assembly,
    vnni_words,
    vnni_bytes,
    bf16_assembly,
    dot_ptx,
    dot_amd,
    dot_khronos,
    dot_arm,
    dot_qualcomm,
    dot_signed_twin,  ///< of the routes that multiply only signed bytes
    sub_groups_ptx,
    sub_groups_builtin,
    block_reads_intel,
    half_native,
    matrix_ptx,
    matrix_intel8,
    matrix_intel16,
    matrix_turing,  ///< the smaller shapes of `mma.sync`
    matrix_rdna3,
    matrix_rdna4,
    matrix_cdna,
    async_copy_ptx,
    image_reads,
};
inline constexpr Route last_route = Route::image_reads;

/// In upper case, it is the macro that turns the route on.
std::string_view to_string(Route route);

/// Of a dot product's vectors, or of the sub-group that a route needs.
int lanes_of(Route route);

/// What the driver says of a device.
struct DeviceReport {
    std::string name;
    std::string vendor;
    std::string platform;
    std::string driver;
    std::string version;   ///< of the platform and the device, which can name the compiler and its target
    std::string language;  ///< CL_DEVICE_OPENCL_C_VERSION
    std::string extensions;
    std::string pci_address;  ///< as 0000:01:00.0, where the driver gives it
    bool is_cpu = false;
    bool is_available = true;
    bool has_compiler = true;
    bool is_little_endian = true;
    bool has_64_bit_integers = true;
    bool shares_host_memory = false;
    bool has_dedicated_local_memory = true;
    std::int64_t compute_units = 1;
    std::int64_t memory = 0;
    std::int64_t largest_buffer = 0;
    std::int64_t largest_image = 0;  ///< pixels of an image on a buffer, or 0 where there are no images
    std::int64_t local_memory = 0;
    std::int64_t largest_group = 1;
    int native_float_width = 1;
    os::CpuFeatures host;
};

/// A limit of 0 means that there is none.
struct DeviceFacts {
    DeviceClass kind = DeviceClass::gpu;
    std::int64_t local_memory = 0;
    std::int64_t largest_group = 1;
    int vector_width = 1;
    std::int64_t compute_units = 1;
    Route avx2 = Route::none;
    Route vnni = Route::none;
    Route bf16 = Route::none;
    Route dot = Route::none;  ///< this and the routes after it are for the kernels that are shaped for GPUs
    Route sub_groups = Route::none;
    Route block_reads = Route::none;
    Route half = Route::none;
    Route matrix = Route::none;
    Route async_copy = Route::none;
    Route images = Route::none;  ///< where weights are read fastest through an image
    bool has_dedicated_local_memory = true;
    std::int64_t largest_image = 0;
    std::int64_t largest_buffer = 0;
    std::int64_t launch_budget = 0;  ///< operations in one launch, to stay clear of a display driver's watchdog
    std::int64_t loop_limit = 0;     ///< rounds after which the runtime silently stops a work-item's loops
    int flush_interval = 0;          ///< launches after which the queue is flushed
    bool chains_launches = false;    ///< whether chain.cl may run many launches as one
    bool works_in_place = false;     ///< whether the host memory that a buffer was given is its only copy
};

/// `works` runs the probe of one route on the device. A CPU gets the routes of GPU kernels only with `all_routes`,
/// since they would cost it a probe each, and only a check runs those kernels there.
DeviceFacts derive_facts(const DeviceReport& report, const std::function<bool(Route)>& works, bool all_routes = false);

/// Devices of one family are likely to want the same tiles: one vendor, runtime and set of instructions.
std::string family_of(const DeviceReport& report, const DeviceFacts& facts);
std::vector<std::string> capability_names(const DeviceFacts& facts);

/// A kind of GPU as Linux shows it, and what gives it an OpenCL driver.
struct GpuVendor {
    std::string_view name;
    std::vector<std::string_view> kernel_drivers;
    std::vector<std::string_view> opencl_names;  ///< words in the vendor or the name that OpenCL reports
    std::vector<std::string_view> icd_names;     ///< words in the name of its own .icd file
    std::string_view advice;
    std::string_view pci_vendor;  ///< as sysfs writes it
};
const std::vector<GpuVendor>& gpu_vendors();

/// Empty where the device is usable.
std::string why_unusable(const DeviceReport& report);

/// Simulators and software rasterisers, which `auto` never takes.
bool is_simulated(const DeviceReport& report);
inline bool is_real_cpu(const DeviceReport& report) {
    return report.is_cpu && !is_simulated(report);
}

/// Rusticl used to report 32 for every kernel, whatever it can run.
bool knows_group_limits_of_kernels(const DeviceReport& report);

/// Whether `auto` prefers `first`: GPUs by size, then CPU runtimes with the newest PoCL first.
bool is_preferred(const DeviceReport& first, const DeviceReport& second);

}  // namespace keel
