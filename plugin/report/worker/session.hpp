// One job of `keel report`, in a process that may die of it.
#pragma once

#include "backends/ocl/ocl_backend.hpp"
#include "base/stopwatch.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "report/worker/journal.hpp"
#include "runtime/settings.hpp"

namespace keel::report {

struct Session {
    const Json& job;
    Journal& journal;
    Settings settings;
    Stopwatch stopwatch;

    // These come from the first job, which does not have them.
    std::size_t index = 0;
    std::vector<Route> routes;
    bool is_small = false;

    std::string id() const { return fmt::format("cl:{}", index); }
    const DeviceReport& device() const;

    /// That of KEEL_AS_GPU, or null.
    const NamedGpu* imitated_gpu() const;

    /// Those that a model would get: the device's own, those that choose its kernels, and those that run them. They
    /// differ only where a GPU is imitated.
    DeviceFacts own_facts() const;
    DeviceFacts facts_for_choices() const;
    DeviceFacts facts() const;

    /// With no tuning, so that reports of two machines compare.
    std::unique_ptr<Backend> open(const DeviceFacts& facts, bool keeps_programs) const;

    /// Whether an earlier worker has settled this row, maybe by crashing.
    bool skips(const std::string& name) const;
    bool wants_variant(const std::string& name) const;

    /// Of the job's share of the time. The coordinator ends a worker only some time after that.
    double seconds_left() const;
};

void describe_device(Session& session);
void check_variants(Session& session);
void measure_roofline(Session& session);
void time_kernels(Session& session);
void time_cublas(Session& session);
void time_decoder(Session& session);

/// The rows that those jobs will fill, the most telling first.
Json planned_checks(const Session& session);
Json planned_kernels(const Session& session);
Json planned_decoders(const Session& session);

/// Does the job in a folder, and ends the process. The properties are KEY=VALUE.
[[noreturn]] void serve_job(const os::Path& folder, const std::vector<std::string>& properties);

}  // namespace keel::report
