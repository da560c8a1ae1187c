// The value of one op of an expression. Booleans are the floats 0 and 1.
#pragma once

#include "kernel_selector/expression.hpp"

namespace keel::cpu {

double apply_to_doubles(ScalarOp op, double a, double b);

/// `type` is that of the arguments, and a u64 is given as its bits. Comparisons give 0 or 1. Throws InputError for a
/// division by zero.
std::int64_t apply_to_integers(ScalarOp op, ElementType type, std::int64_t a, std::int64_t b);

}  // namespace keel::cpu
