// The choice of a variant: a pure function of an op, its contract and the facts of a device.
#pragma once

#include <string>
#include <vector>

#include "keel/step.hpp"
#include "kernel_selector/tuning.hpp"

namespace keel {

struct Selection {
    const Variant* variant = nullptr;  ///< null where only the fallback can run the op
    KernelPlan plan;
    std::vector<Rejection> rejected;      ///< every other variant of the op
    std::string_view source = "default";  ///< or "family" or "device", by the tuning that chose it, or "forced"
};

struct SelectionRules {
    std::vector<std::string> forced;  ///< variants to take wherever they give a right result
    std::vector<Rejection> excluded;  ///< variants that failed to build
    const Tuning* tuning = nullptr;
};

/// Why a variant would not give a right result. Speed plays no part.
WhyNot why_not(const Variant& variant, const KernelDesc& op, const DeviceFacts& device);

Selection select(const KernelDesc& op, const DeviceFacts& device, const SelectionRules& rules = {});

}  // namespace keel
