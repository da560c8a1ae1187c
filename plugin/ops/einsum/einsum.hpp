#pragma once

#include <string>

#include "graph/operation.hpp"

namespace keel {

/// Sums over single operands and batched products of two, taken from left to right. `equation` is NumPy's.
OperationPtr make_einsum(std::string equation, std::size_t operands);

}  // namespace keel
