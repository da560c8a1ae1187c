// The rules by which a variant takes the default's place, in `keel tune` and in `keel report`.
#pragma once

#include "tune/bench.hpp"
#include "tune/workload.hpp"

namespace keel::tune {

/// The variants that may replace the default, the likeliest first. All have its arithmetic: tuning never changes types.
std::vector<const Variant*> challengers(const Variant& chosen, const KernelDesc& op, const DeviceFacts& facts);

/// Throws where the variant is wrong on sizes that are no multiple of its tile, since a winner serves those too.
void check_off_the_tile(Backend& backend, const DeviceFacts& facts, const Workload& workload, const Variant& variant);

struct Winner {
    std::string kernel;
    double speedup = 1;
};

/// `field` has raced, and starts with the default. The best of many noisy times overstates a variant's speed, so the
/// fastest races again, against the default alone.
Winner decide(const std::vector<Contestant>& field);

}  // namespace keel::tune
