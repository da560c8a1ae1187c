// One job of `keel report`, in a process that a driver may crash.
#pragma once

#include "backends/ocl/devices.hpp"
#include "backends/ocl/ocl_backend.hpp"
#include "base/stopwatch.hpp"
#include "jobs/journal.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "runtime/settings.hpp"
#include "tune/workload.hpp"

namespace keel::report {

/// For a CPU. Its heads are as large as the 8B model's, and grouped too.
inline constexpr tune::Decoder small_decoder = {"Scaled-down decoder", 512, 1792, 4, 2, 4096, 4};

struct Session {
    const Json& job;
    Journal& journal;
    Settings settings;
    Stopwatch stopwatch;

    // The first job finds these, and the coordinator passes them to all later jobs.
    std::size_t index = 0;
    std::vector<Route> routes;
    bool is_small = false;

    std::string id() const { return fmt::format("cl:{}", index); }
    const DeviceReport& device() const { return ocl::find_devices()[index]; }

    /// The GPU that KEEL_AS_GPU names, or null.
    const NamedGpu* imitated_gpu() const;

    /// The device's own facts, those that select variants, and those that run them. They differ only under KEEL_AS_GPU.
    DeviceFacts own_facts() const;
    DeviceFacts facts_for_choices() const;
    DeviceFacts facts() const;

    /// Ignores stored tuning, so that the reports of two machines can be compared.
    std::unique_ptr<Backend> open(const DeviceFacts& facts, bool keeps_programs) const;

    /// Whether an earlier worker has settled this row, maybe by crashing.
    bool skips(const std::string& name) const { return job.at("skip").contains(name); }
    bool wants_variant(const std::string& name) const {
        return name.find(job.at("variant").get<std::string>()) != std::string::npos;
    }

    /// Of the job's share of the time. The coordinator ends a worker only some time after that.
    double seconds_left() const { return job.at("seconds").get<double>() - stopwatch.milliseconds() / 1000; }
};

void check_variants(Session& session);
void time_kernels(Session& session);
void time_cublas(Session& session);
void time_decoder(Session& session);

/// The rows that those jobs will fill, the most important first.
Json planned_checks(const Session& session);
Json planned_kernels(const Session& session);
Json planned_decoders(const Session& session);

/// Does the job in a folder, and ends the process. The properties are KEY=VALUE.
[[noreturn]] void serve_report_job(const os::Path& folder, const std::vector<std::string>& properties);

}  // namespace keel::report
