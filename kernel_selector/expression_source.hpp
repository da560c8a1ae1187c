// The only OpenCL C that Keel generates: a fused expression, as the constants of common/output.cl.
#pragma once

#include "kernel_selector/arithmetic.hpp"
#include "kernel_selector/jit.hpp"

namespace keel {

WhyNot why_not_in_kernel(const Expression& expression);

/// The name of the function in common/rounding.cl.
std::string rounding_function(Precision precision, bool scaled = false);

void define_expression(Jit& jit, const KernelDesc& op);

}  // namespace keel
