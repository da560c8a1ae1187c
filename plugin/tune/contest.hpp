// The rules by which a variant takes the default's place, in `keel tune` and in `keel report`.
#pragma once

#include "tune/bench.hpp"
#include "tune/jobs.hpp"

namespace keel::tune {

/// Those with the default's own arithmetic, the likeliest first: tuning changes speed, and never the types.
std::vector<const Variant*> challengers(const Variant& chosen, const KernelDesc& op, const DeviceFacts& facts);

/// A winner serves sizes near those that were timed. Throws where it is wrong on one with ragged ends.
void check_off_the_tile(Backend& backend, const DeviceFacts& facts, const Job& job, const Variant& variant);

struct Winner {
    std::string kernel;
    double speedup = 1;
};

/// Of a field that has raced, with the default first. The best of many noisy times is too good to be true, so the
/// leader runs again, against the default alone.
Winner decide(const std::vector<Contestant>& field);

}  // namespace keel::tune
