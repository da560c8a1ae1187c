// keel-probe DEVICE-IDENTITY INSTRUCTION: runs one probe in a process that may die of it.
// keel-probe DEVICE-IDENTITY trial FOLDER: the same for the trial of a whole kernel.
// keel-probe DEVICE-IDENTITY build: builds programs for the process that started it, until that hangs up.
#include <exception>
#include <string_view>

#include "backends/ocl/compiler.hpp"
#include "backends/ocl/probe.hpp"
#include "backends/ocl/trial_job.hpp"
#include "base/os_process.hpp"

namespace {

keel::ocl::ProbeStatus probe(int argc, char** argv) try {
    using namespace keel;
    if (argc == 4 && std::string_view(argv[2]) == "trial") {
        ocl::serve_trial_job(argv[1], argv[3]);
        return ocl::probe_passed;
    }
    const auto index = argc == 3 ? ocl::device_with_identity(argv[1]) : std::nullopt;
    if (index && std::string_view(argv[2]) == "build") ocl::serve_builds(*index);
    for (int number = 0; index && number <= static_cast<int>(last_route); ++number) {
        const auto route = static_cast<Route>(number);
        if (to_string(route) == argv[2]) return ocl::run_probe(*index, route) ? ocl::probe_passed : ocl::probe_failed;
    }
    return ocl::probe_not_run;
} catch (const std::exception&) {
    return keel::ocl::probe_not_run;
}

}  // namespace

int main(int argc, char** argv) {
    return keel::os::report_exit_status(probe(argc, argv));
}
