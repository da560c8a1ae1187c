#include "backends/ocl/probe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "backends/ocl/build_pool.hpp"
#include "backends/ocl/compiler.hpp"
#include "backends/ocl/images.hpp"
#include "backends/ocl/probe_cases.hpp"
#include "base/text.hpp"
#include "kernel_selector/templates.hpp"

namespace keel::ocl {
namespace {

constexpr int probe_seconds = 60;
constexpr int killed_by_signal = 128;

std::string source_of(const ProbeCase& probe) {
    return Templates().source(probe.launch.kernel, probe.launch.jit);
}

bool passes(ProbeCase& probe, std::size_t index, const cl::Context& context) {
    const auto [program, failure] = compile(context, index, {source_of(probe)}, [](cl_int, std::string_view) {});
    if (failure) return false;
    constexpr std::size_t word = sizeof(cl_int);
    std::vector<std::int32_t> results(probe.expected.size());
    const cl::Buffer first(context, CL_MEM_COPY_HOST_PTR, probe.first.size() * word, probe.first.data());
    const cl::Buffer second(context, CL_MEM_COPY_HOST_PTR, probe.second.size() * word, probe.second.data());
    const cl::Buffer output(context, CL_MEM_COPY_HOST_PTR, results.size() * word, results.data());
    cl::Kernel kernel(program, probe.launch.kernel.c_str());
    cl_int status = CL_SUCCESS;
    const cl::Buffer source = probe.first_is_image ? word_image(context, first, probe.first.size() / 4, status) : first;
    if (status != CL_SUCCESS) return false;
    kernel.setArg(0, source);
    kernel.setArg(1, second);
    kernel.setArg(2, output);
    const cl::CommandQueue queue(context, device_handle(index));
    const cl::NDRange group(static_cast<std::size_t>(probe.launch.group_size[0]),
                            static_cast<std::size_t>(probe.launch.group_size[1]));
    cl::Event run;
    cl::Event read;
    const std::size_t bytes = results.size() * word;
    if (queue.enqueueNDRangeKernel(kernel, cl::NullRange, group, group, nullptr, &run) != CL_SUCCESS ||
        queue.enqueueReadBuffer(output, CL_TRUE, 0, bytes, results.data(), nullptr, &read) != CL_SUCCESS)
        return false;
    return run.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() >= CL_COMPLETE &&
           read.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() >= CL_COMPLETE && results == probe.expected;
}

/// What this process has learnt, after it adds `works`. Once it holds a GPU in exclusive-process mode, no helper can
/// open that.
std::optional<bool> remembered(const std::string& key, std::optional<bool> works = std::nullopt) {
    static std::mutex mutex;
    static std::map<std::string, std::optional<bool>> verdicts;
    const std::lock_guard lock(mutex);
    return works ? verdicts[key] = works : verdicts[key];
}

std::string key_of(std::size_t index, Route route) {
    std::vector<std::string> sources;
    for (const ProbeCase& probe : probe_cases(route)) sources.push_back(source_of(probe));
    return cache_key(find_devices()[index], build_options, join(sources, "\f"));
}

bool works(std::size_t index, Route route, const DiskCache& cache) {
    const std::string key = key_of(index, route);
    if (const auto known = cache.load(key)) return *remembered(key, *known == "works");
    const auto settle = [&](bool passed) {
        cache.store(key, passed ? "works" : "fails");
        return *remembered(key, passed);
    };
    if (const auto known = remembered(key)) return settle(*known);

    const os::Path helper = os::helper_path("keel-probe");
    const auto run = [&](Route tried) {
        return os::run_program(helper, {device_identity(index), std::string(to_string(tried))}, probe_seconds);
    };
    auto status = run(route);
    // A failure is kept for good, so it counts only where plain OpenCL C works, and then a second time.
    if (status && *status != probe_passed) status = run(Route::portable) == probe_passed ? run(route) : std::nullopt;
    if (!status || (*status != probe_passed && *status != probe_failed && *status < killed_by_signal)) {
        warn_once("probe", fmt::format("{} did not run, so the fastest kernels stay off", helper.string()));
        return false;
    }
    return settle(*status == probe_passed);
}

}  // namespace

std::string device_identity(std::size_t index) {
    return cache_key(find_devices()[index], "", "");
}

std::optional<std::size_t> device_with_identity(const std::string& identity, std::size_t likeliest) {
    if (likeliest < find_devices().size() && device_identity(likeliest) == identity) return likeliest;
    for (std::size_t index = 0; index < find_devices().size(); ++index) {
        if (device_identity(index) == identity) return index;
    }
    return std::nullopt;
}

std::vector<Route> working_routes(std::size_t index, const DiskCache& cache) {
    std::vector<Route> routes;
    const auto tries = [&](Route route) {
        const bool passed = works(index, route, cache);
        if (passed) routes.push_back(route);
        return passed;
    };
    derive_facts(find_devices()[index], tries, true);
    return routes;
}

DeviceFacts probed_facts(std::size_t index, const DiskCache& cache) {
    return derive_facts(find_devices()[index], [&](Route route) { return works(index, route, cache); });
}

/// With that variable, PoCL can be made to run the code that a helper leaves out.
bool builds_in_helpers(std::size_t index) {
    const DeviceReport& report = find_devices()[index];
    return report.is_cpu && runs_a_linker(report) && !os::environment("POCL_WORK_GROUP_SPECIALIZATION");
}

std::vector<std::shared_ptr<Build>> start_probes(std::size_t index, const DiskCache& cache, BuildPool& pool,
                                                 bool shows_progress) {
    std::vector<std::shared_ptr<Build>> probes;
    derive_facts(find_devices()[index], [&](Route route) {
        const std::string key = key_of(index, route);
        if (remembered(key) || cache.load(key)) return true;
        const std::shared_ptr<Build>& probe = probes.emplace_back(std::make_shared<Build>());
        probe->shows_progress = shows_progress;
        probe->work = [key, route, cache](Builder& builder, Urgency urgency) {
            if (builder.ask(probe_request(route), urgency) && *remembered(key, true)) cache.store(key, "works");
            return nullptr;
        };
        pool.add_with_thread(probe);
        return true;
    });
    return probes;
}

bool run_probe(std::size_t index, Route route, bool as_twin) {
    const cl::Context context = create_context(device_handle(index));
    return std::ranges::all_of(probe_cases(route, as_twin),
                               [&](ProbeCase probe) { return passes(probe, index, context); });
}

}  // namespace keel::ocl
