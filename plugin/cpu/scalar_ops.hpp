// The value of one op of an expression. Booleans are the floats 0 and 1.
#pragma once

#include "kernel_selector/expression.hpp"

namespace keel::cpu {

float apply_to_floats(ScalarOp op, float first, float second);

/// Comparisons give 0 or 1. Throws InputError for a division by zero.
std::int64_t apply_to_integers(ScalarOp op, std::int64_t a, std::int64_t b);

}  // namespace keel::cpu
