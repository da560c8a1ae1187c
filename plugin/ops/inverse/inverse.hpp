// Operations that make or undo square matrices, which lie on the last two axes.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// A singular matrix gives values that are huge or not finite.
OperationPtr make_inverse(bool transposes);

OperationPtr make_determinant();

/// Ones on a diagonal. The inputs are the rows, the columns, the diagonal, and optionally the sizes of a batch.
OperationPtr make_eye(ElementType type);

}  // namespace keel
