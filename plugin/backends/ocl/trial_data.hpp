// Random inputs and weights for a trial, of sizes that keep its results near 1.
#pragma once

#include "kernel_selector/arithmetic.hpp"
#include "ops/case.hpp"

namespace keel::ocl {

using check::Bytes;

/// Canaries lie around each view.
struct TrialData {
    std::vector<Bytes> inputs;
    Bytes weights;
    std::size_t output_bytes = 0;
};

/// The same bytes for the same op, on every platform.
TrialData trial_data(const KernelDesc& op, const Arithmetic& arithmetic);

}  // namespace keel::ocl
