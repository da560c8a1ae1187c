// Wrappers that hide an operation from every pass.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// Hides an operation on f64 or u64, which kernels and passes would narrow to f32 and i64, so that it runs as it is, in
/// the fallback. Any other operation is given back.
OperationPtr kept_wide(OperationPtr operation, const std::vector<ElementType>& input_types);

/// Refuses inputs whose shapes differ. Fusion would lose that check, which may have to wait for a request.
OperationPtr without_broadcast(OperationPtr operation);

}  // namespace keel
