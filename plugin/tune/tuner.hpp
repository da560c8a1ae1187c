// Times the candidates for each workload, and stores the winners.
#pragma once

#include "backends/ocl/tuning_file.hpp"
#include "keel/core.hpp"
#include "tune/bench.hpp"
#include "tune/workload.hpp"

namespace keel::tune {

/// The backend must not use tuning itself.
struct Target {
    Backend& backend;
    DeviceReport report;
    DeviceFacts facts;
    os::Path directory;
};

/// The device's file with the entries that it has so far. One that cannot be read is refused, and stays as it is.
ocl::TuningFile stored_tuning(const os::Path& path, const DeviceReport& device, const DeviceFacts& facts);

/// Each result is saved as it comes.
TuneReport tune(const Target& target, const std::vector<Workload>& workloads, double seconds, const Progress& progress);

}  // namespace keel::tune
