// keel audit, from the first pass to the files that it writes.
#pragma once

#include "backends/backend.hpp"
#include "graph/graph.hpp"
#include "keel/audit.hpp"
#include "keel/tensor.hpp"

namespace keel::audit {

/// `inputs` are in the order of the model's, and those that were not given are unset.
AuditReport audit(const Graph& graph, std::vector<Tensor> inputs, const std::map<std::string, std::string>& properties,
                  const std::shared_ptr<Backend>& backend, const AuditOptions& options);

}  // namespace keel::audit
