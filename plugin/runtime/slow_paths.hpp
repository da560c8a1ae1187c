#pragma once

#include "backends/backend.hpp"
#include "graph/graph.hpp"

namespace keel {

/// Prints one line, once for each kind of op, where `backend` has left a heavy step to the fallback.
void warn_of_slow_path(const KernelDesc& op, const Choice& choice, const Node& node, const Backend& backend);

}  // namespace keel
