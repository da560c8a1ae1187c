// The probes of gpu/half_matrix.cl and gpu/async_copy.cl.
#pragma once

#include "backends/ocl/probe_cases.hpp"

namespace keel::ocl {

/// f16, and bf16 where the unit has it.
std::vector<ProbeCase> half_matrix_cases(Route route, bool as_twin);

ProbeCase async_copy_case(bool as_twin);

}  // namespace keel::ocl
