// Random inputs and weights for a trial, of sizes that keep its results near 1.
#pragma once

#include "kernel_selector/arithmetic.hpp"

namespace keel::ocl {

using Bytes = std::vector<std::byte>;

/// Fills every byte outside a view. As a float of any width it is NaN, so a stray read shows too.
inline constexpr std::byte trial_canary{0xFF};

struct TrialData {
    std::vector<Bytes> inputs;
    Bytes weights;
    std::size_t output_bytes = 0;
};

/// The same bytes for the same op, on every platform.
TrialData trial_data(const KernelDesc& op, const Arithmetic& arithmetic);

}  // namespace keel::ocl
