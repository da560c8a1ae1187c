// The fallback in f64. No contract applies to it, and no pass fuses it.
#pragma once

#include "backends/cpu/fallback.hpp"
#include "base/doubles.hpp"

namespace keel::cpu {

/// Stores one result of an op, rounded as its contract says unless the output is f64.
void store_result(const KernelDesc& op, const Pointers& pointers, std::int64_t place, double value);

/// Runs an op on f64 whose usual code sums in f32. False for any other op.
bool run_in_f64(const KernelDesc& op, const Pointers& pointers);

}  // namespace keel::cpu
