// Times the candidates for each job, and stores the winners.
#pragma once

#include "keel/core.hpp"
#include "kernel_selector/tuning.hpp"
#include "tune/bench.hpp"
#include "tune/jobs.hpp"

namespace keel::tune {

/// The backend must not use tuning itself.
struct Target {
    Backend& backend;
    DeviceReport report;
    DeviceFacts facts;
    os::Path directory;
};

/// Each result is saved as it comes. A tuning file that cannot be read is refused, and stays as it is.
TuneReport tune(const Target& target, const std::vector<Job>& jobs, double seconds, const Progress& progress);

}  // namespace keel::tune
