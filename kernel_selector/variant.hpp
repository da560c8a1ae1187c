// A kernel variant, and the one registry of them all.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernel_selector/arithmetic.hpp"
#include "kernel_selector/device_facts.hpp"
#include "kernel_selector/launch.hpp"

namespace keel {

/// Where a variant is the fast choice. Elsewhere it is still right, so tests and KEEL_VARIANT may run it there.
struct Niche {
    std::optional<DeviceClass> device;
    std::int64_t most_size = std::numeric_limits<std::int64_t>::max();  ///< of KernelDesc::selection_size
    std::int64_t least_size = 0;
    int vector_width = 0;  ///< the device's own, or 0 for any

    /// For GPUs whose local memory is ordinary memory, so that staging through it only costs.
    bool without_dedicated_local_memory = false;
};

struct Variant {
    std::string name;
    OpKind op = OpKind::elementwise;
    Niche niche;
    Path path = Path::floats;

    /// The objections that only this variant has. The selector adds those of the contract and of the device's limits.
    std::function<WhyNot(const KernelDesc&, const DeviceFacts&)> why_not;
    std::function<KernelPlan(const KernelDesc&, const DeviceFacts&)> plan;

    /// The sizes that `keel tune` varies, by name.
    std::map<std::string, int> parameters;

    Arithmetic arithmetic(const KernelDesc& desc) const { return arithmetic_of(path, desc); }
};

/// In order of preference. The last variant of each op is the portable one.
const std::vector<Variant>& registry();

/// Variants of the registry with other parameters. Only a tuning file or KEEL_VARIANT selects one.
const std::vector<Variant>& alternatives();

const Variant* find_variant(std::string_view name);

}  // namespace keel
