#pragma once

#include <string>
#include <vector>

#include "keel/precision.hpp"

namespace keel {

struct Rejection {
    std::string kernel;
    std::string reason;
};

/// One piece of work on a device. Shape arithmetic on the host is no step.
struct StepInfo {
    std::vector<std::string> nodes;  ///< the model's names of all that is fused or folded into it, the main node first
    std::string op;
    std::string device;
    std::string kernel;
    Contract used;  ///< the types really used, which may be wider than the contract
    std::vector<Rejection> rejected;
    double milliseconds = 0;         ///< in the last inference, under PERF_COUNT
    std::string tuning = "default";  ///< what chose the kernel: "device", "family", "default" or "forced"
};

}  // namespace keel
