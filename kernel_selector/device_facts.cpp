#include "kernel_selector/device_facts.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>

#include "base/text.hpp"

namespace keel {
namespace {

// A slow mobile GPU does about 2e10 operations a second, so this is a fifth of the watchdog's two seconds.
constexpr std::int64_t operations_for_small_gpu = std::int64_t{8} << 30;
constexpr std::int64_t compute_units_of_small_gpu = 8;
constexpr std::int64_t llvmpipe_loop_limit = 65535;
constexpr int launches_between_flushes = 32;

bool mentions(const std::string& text, std::string_view word) {
    return lower_case(text).find(word) != std::string::npos;
}
bool is_pocl(const DeviceReport& report) {
    return mentions(report.platform, "portable computing language");
}
bool is_llvmpipe(const DeviceReport& report) {
    return mentions(report.name, "llvmpipe");
}

/// The first "major.minor" in a text.
std::pair<long, long> version_in(const std::string& text) {
    const auto start = text.find_first_of("0123456789");
    if (start == std::string::npos) return {0, 0};
    char* end = nullptr;
    const long major = std::strtol(text.c_str() + start, &end, 10);
    return {major, *end == '.' ? std::strtol(end + 1, nullptr, 10) : 0};
}

bool is_recent_rusticl(const DeviceReport& report) {
    return mentions(report.platform, "rusticl") && version_in(report.driver) >= std::pair(23L, 2L);
}

Route first_that_works(const std::vector<Route>& routes, const std::function<bool(Route)>& works) {
    const auto route = std::ranges::find_if(routes, works);
    return route == routes.end() ? Route::none : *route;
}

std::string_view vendor_of(const DeviceReport& report) {
    for (const GpuVendor& vendor : gpu_vendors()) {
        const auto names_it = [&](std::string_view word) {
            return mentions(report.vendor, word) || mentions(report.name, word);
        };
        if (std::ranges::any_of(vendor.opencl_names, names_it)) return vendor.name;
    }
    return report.vendor;
}

/// NVIDIA's and AMD's own drivers list none of these instructions. An extension that is listed is still only a claim.
void find_gpu_routes(DeviceFacts& facts, const DeviceReport& report, const std::function<bool(Route)>& works) {
    using enum Route;
    const auto lists = [&](const char* extension) {
        return std::ranges::count(split(report.extensions, ' '), extension) != 0;
    };
    const auto first = [&](std::initializer_list<std::pair<bool, Route>> routes) {
        const auto found =
            std::ranges::find_if(routes, [&](const auto& route) { return route.first && works(route.second); });
        return found == routes.end() ? none : found->second;
    };
    const bool takes_ptx = !report.is_cpu && mentions(report.platform, "nvidia");
    const bool has_intel_sub_groups = lists("cl_intel_subgroups") && lists("cl_intel_required_subgroup_size");
    const bool has_intel_matrix = has_intel_sub_groups && lists("cl_intel_subgroup_matrix_multiply_accumulate");
    // A CPU is asked only for a check, which then runs Adreno's kernels too.
    facts.images =
        first({{report.largest_image > 0 && (vendor_of(report) == "Adreno" || is_real_cpu(report)), image_reads}});
    facts.dot = first({{takes_ptx, dot_ptx},
                       {!report.is_cpu && mentions(report.platform, "amd"), dot_amd},
                       {lists("cl_khr_integer_dot_product"), dot_khronos},
                       {lists("cl_arm_integer_dot_product_int8"), dot_arm},
                       {lists("cl_qcom_dot_product8"), dot_qualcomm}});
    // Rusticl has the built-ins from Mesa 23.2 on. It lists the extension only where sub-groups make progress apart.
    const bool has_sub_groups = lists("cl_khr_subgroups") || lists("cl_intel_subgroups") || is_recent_rusticl(report);
    facts.sub_groups = first({{takes_ptx, sub_groups_ptx}, {has_sub_groups, sub_groups_builtin}});
    facts.block_reads = first({{has_intel_sub_groups, block_reads_intel}});
    facts.async_copy = first({{takes_ptx, async_copy_ptx}});
    facts.half = first({{lists("cl_khr_fp16"), half_native}});
    // AMD's drivers name a device after its instruction set. The matrix unit of gfx90a flushes subnormal halves.
    const auto is_amd = [&](std::string_view chips) {
        return !report.is_cpu && mentions(report.platform, "amd") && mentions(report.name, chips);
    };
    // Intel's extension works only at the least width that a device has, and 8 fails to build where that is 16.
    facts.matrix = first({{takes_ptx, matrix_ptx},
                          {takes_ptx, matrix_turing},
                          {has_intel_matrix, matrix_intel8},
                          {has_intel_matrix, matrix_intel16},
                          {is_amd("gfx11"), matrix_rdna3},
                          {is_amd("gfx12"), matrix_rdna4},
                          {is_amd("gfx94") || is_amd("gfx95"), matrix_cdna}});
}

/// Rusticl says of every device that its local memory is ordinary memory.
bool has_dedicated_local_memory(const DeviceReport& report) {
    return mentions(report.platform, "rusticl") ? vendor_of(report) != "Mali" : report.has_dedicated_local_memory;
}

auto preference(const DeviceReport& report) {
    const bool pocl_on_cpu = report.is_cpu && is_pocl(report);
    return std::tuple(why_unusable(report).empty(), !is_simulated(report), !report.is_cpu, !report.shares_host_memory,
                      pocl_on_cpu, pocl_on_cpu ? version_in(report.driver) : std::pair(0L, 0L), report.memory);
}

}  // namespace

std::string_view to_string(Route route) {
    constexpr std::array<std::string_view, static_cast<std::size_t>(last_route) + 1> names = {
        "none",
        "portable",
        "dot_avx2",
        "dot_avx2_assembly",
        "dot_avx2_vnni",
        "dot_vnni_assembly",
        "dot_vnni_words",
        "dot_vnni_bytes",
        "dot_bf16_assembly",
        "dot_ptx",
        "dot_amd",
        "dot_khronos",
        "dot_arm",
        "dot_qualcomm",
        "dot_signed_twin",
        "sub_groups_ptx",
        "sub_groups_builtin",
        "block_reads_intel",
        "half_native",
        "matrix_ptx",
        "matrix_intel8",
        "matrix_intel16",
        "matrix_turing",
        "matrix_rdna3",
        "matrix_rdna4",
        "matrix_cdna",
        "async_copy_ptx",
        "image_reads",
    };
    return names.at(static_cast<std::size_t>(route));
}

int lanes_of(Route route) {
    using enum Route;
    if ((route >= avx2 && route <= avx2_vnni) || route == matrix_intel8) return 8;
    if (route == matrix_cdna) return 64;
    if (route == matrix_ptx || route == sub_groups_ptx || (route >= matrix_turing && route <= async_copy_ptx))
        return 32;
    return route >= dot_ptx && route <= dot_signed_twin ? 1 : 16;
}

bool is_simulated(const DeviceReport& report) {
    return is_llvmpipe(report) || mentions(report.platform, "oclgrind");
}

bool knows_group_limits_of_kernels(const DeviceReport& report) {
    return !mentions(report.platform, "rusticl") || is_recent_rusticl(report);
}

DeviceFacts derive_facts(const DeviceReport& report, const std::function<bool(Route)>& works, bool all_routes) {
    DeviceFacts facts{.local_memory = report.local_memory,
                      .largest_group = report.largest_group,
                      .compute_units = report.compute_units,
                      .has_dedicated_local_memory = has_dedicated_local_memory(report),
                      .largest_image = report.largest_image,
                      .largest_buffer = report.largest_buffer};
    find_gpu_routes(facts, report, [&](Route route) {
        return (all_routes || !is_real_cpu(report) || route == Route::half_native) && works(route);
    });
    if (is_real_cpu(report)) {
        facts.kind = DeviceClass::cpu;
        // PoCL may compile for a CPU without VNNI, where only assembly reaches it. Intel's runtime takes no assembly.
        const bool assembly = is_pocl(report);
        facts.chains_launches = facts.works_in_place = is_pocl(report);
        if (report.host.avx_vnni && assembly && works(Route::avx2_vnni)) {
            facts.avx2 = Route::avx2_vnni;
        } else if (report.host.avx2) {
            facts.avx2 = first_that_works({assembly ? Route::avx2_assembly : Route::avx2}, works);
        }
        if (report.host.avx512_vnni) {
            facts.vnni = first_that_works(
                assembly ? std::vector{Route::vnni_assembly} : std::vector{Route::vnni_words, Route::vnni_bytes},
                works);
        }
        // On Intel's processors the instruction is no faster than f32's.
        if (report.host.avx512_bf16 && assembly && vendor_of(report) == "AMD")
            facts.bf16 = first_that_works({Route::bf16_assembly}, works);
        facts.vector_width =
            report.host.avx512 && (report.native_float_width >= 16 || facts.vnni != Route::none) ? 16 : 8;
        return facts;
    }
    facts.launch_budget =
        operations_for_small_gpu * std::max<std::int64_t>(1, report.compute_units / compute_units_of_small_gpu);
    facts.flush_interval = launches_between_flushes;
    if (is_llvmpipe(report)) facts.loop_limit = llvmpipe_loop_limit;
    return facts;
}

std::vector<std::string> capability_names(const DeviceFacts& facts) {
    std::vector<std::string> names;
    if (facts.vector_width > 1) names.push_back("float" + std::to_string(facts.vector_width));
    if (facts.avx2 != Route::none) names.emplace_back(facts.avx2 == Route::avx2_vnni ? "avx2_vnni" : "avx2");
    if (facts.vnni != Route::none) names.emplace_back("vnni");
    if (facts.bf16 != Route::none) names.emplace_back("bf16");
    for (const Route route :
         {facts.dot, facts.sub_groups, facts.block_reads, facts.half, facts.matrix, facts.async_copy, facts.images}) {
        if (route != Route::none) names.emplace_back(to_string(route));
    }
    return names;
}

std::string family_of(const DeviceReport& report, const DeviceFacts& facts) {
    const bool is_cpu = facts.kind == DeviceClass::cpu;
    DeviceFacts in_use =
        is_cpu ? DeviceFacts{.vector_width = facts.vector_width, .avx2 = facts.avx2, .vnni = facts.vnni} : facts;
    // It comes with `matrix_ptx`, and stored tuning files name the family without it.
    in_use.async_copy = Route::none;
    return join(
        {std::string(vendor_of(report)), is_cpu ? "cpu" : "gpu", report.platform, join(capability_names(in_use), " ")},
        ", ");
}

const std::vector<GpuVendor>& gpu_vendors() {
    static const std::vector<GpuVendor> vendors = {
        {"NVIDIA",
         {"nvidia", "nouveau"},
         {"nvidia"},
         {"nvidia"},
         "install NVIDIA's driver with nvidia-opencl-icd. In a container, write libnvidia-opencl.so.1 into an .icd "
         "file, and point OCL_ICD_VENDORS at its folder",
         "0x10de"},
        {"Intel", {"i915", "xe"}, {"intel"}, {"intel"}, "install intel-opencl-icd", "0x8086"},
        {"AMD",
         {"amdgpu", "radeon"},
         {"amd", "advanced micro"},
         {"amd"},
         "install ROCm's OpenCL or mesa-opencl-icd",
         "0x1002"},
        {"Mali",
         {"panfrost", "panthor", "mali"},
         {"arm", "mali"},
         {"mali", "arm"},
         "install Arm's driver or mesa-opencl-icd"},
        {"Adreno",
         {"msm", "msm_dpu", "adreno", "kgsl"},
         {"qualcomm", "adreno"},
         {"qcom", "adreno"},
         "install Qualcomm's driver or mesa-opencl-icd"},
    };
    return vendors;
}

std::string why_unusable(const DeviceReport& report) {
    if (!report.is_available) return "the driver reports it as not available";
    if (!report.has_compiler) return "the driver has no OpenCL C compiler";
    if (version_in(report.language) < std::pair(1L, 2L)) return "it has " + report.language + ", and Keel needs 1.2";
    if (!report.is_little_endian) return "it is big-endian";
    if (!report.has_64_bit_integers) return "it has no 64-bit integers, which offsets need";
    return {};
}

bool is_preferred(const DeviceReport& first, const DeviceReport& second) {
    return preference(first) > preference(second);
}

}  // namespace keel
