// What each probe runs, and the answer that it must give.
#pragma once

#include "kernel_selector/device_facts.hpp"
#include "kernel_selector/launch.hpp"

namespace keel::ocl {

/// One work-group reads two buffers of words, and writes one.
struct ProbeCase {
    Launch launch;
    std::vector<std::uint32_t> first;
    std::vector<std::uint32_t> second;
    std::vector<std::int32_t> expected;
    bool first_is_image = false;
};

/// With `as_twin`, a route whose lanes work together runs on its portable twin.
std::vector<ProbeCase> probe_cases(Route route, bool as_twin = false);

}  // namespace keel::ocl
