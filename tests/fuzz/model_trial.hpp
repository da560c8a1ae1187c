// What the fuzzers of models do with a graph that was read.
#pragma once

#include "graph/graph.hpp"

namespace keel::fuzz {

/// For constants, and for a run.
inline constexpr double small_budget = 1 << 14;

/// Compiles it for the fallback, and runs it where it is small. `choice` picks the settings and the inputs.
void try_model(Graph graph, std::size_t choice);

}  // namespace keel::fuzz
