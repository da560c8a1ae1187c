// Plain loops in double precision. They read the weights from their source, and share no arithmetic with the product.
#pragma once

#include "check/case.hpp"
#include "kernel_selector/arithmetic.hpp"

namespace keel::test {

/// Quantised activations are part of the answer, so `arithmetic` says whether there are any.
std::vector<double> oracle(const check::Case& tested, const Arithmetic& arithmetic);

/// Applies the op's expression to its own results, if it has any.
std::vector<double> apply_expression(const check::Case& tested, std::vector<double> results);

/// An input's elements in order.
std::vector<double> read_input(const check::Case& tested, std::size_t input);

/// To the nearest value of a float type.
double round_to_type(ElementType type, double value);

}  // namespace keel::test
