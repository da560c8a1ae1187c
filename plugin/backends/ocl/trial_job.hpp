// The device's part of a trial: programs, launches and bytes, with nothing of the op. A helper process can run it.
#pragma once

#include <functional>

#include "backends/ocl/programs.hpp"
#include "backends/ocl/trial_data.hpp"

namespace keel::ocl {

struct TrialRun {
    KernelPlan plan;
    std::vector<std::string> sources;  ///< of each launch
    std::int64_t launch_budget = 0;
};

/// Each run starts from an output full of canaries.
struct TrialJob {
    TrialData data;
    std::int64_t largest_image = 0;  ///< of the device, for a kernel that reads its weights as an image
    std::vector<TrialRun> runs;
};

/// Gives the output of each run. `starts` is called once the programs are built, before the first launch.
std::vector<Bytes> run_trial_job(const TrialJob& job, const std::shared_ptr<Device>& device, const DiskCache& cache,
                                 const std::function<void()>& starts);

struct TrialOutcome {
    enum class Kind { not_started, finished, failed, crashed, hung };
    Kind kind = Kind::not_started;
    std::vector<Bytes> outputs;
    std::string error;  ///< where it failed
};

/// In keel-probe, which a kernel may take down.
TrialOutcome run_trial_job_apart(const TrialJob& job, std::size_t index, const DiskCache& cache, int seconds);

/// keel-probe's side of that.
void serve_trial_job(const std::string& identity, const os::Path& folder);

}  // namespace keel::ocl
