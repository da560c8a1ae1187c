// Checks each variant in a process of its own: a driver's compiler uses one core for each process, keeps its memory,
// and may crash.
#pragma once

#include "base/os.hpp"
#include "check/check.hpp"

namespace keel::check {

/// What a worker needs to open the same device in the same way.
struct WorkerDevice {
    std::size_t index = 0;
    std::vector<Route> working_routes;
    std::optional<os::Path> kernel_directory;
};

/// Nothing, where there is no keel-checker or no temporary folder, or where a worker cannot open the device.
std::optional<std::vector<CheckResult>> check_in_workers(const WorkerDevice& device,
                                                         const std::vector<Subject>& subjects,
                                                         const Progress& progress);

/// The worker's side: does the job in a folder, and ends the process.
[[noreturn]] void serve_check_job(const os::Path& folder, const std::optional<os::Path>& kernel_directory);

}  // namespace keel::check
