// Plan files: contracts for a model's nodes, kept beside the model.
#pragma once

#include "graph/graph.hpp"

namespace keel {

/// By the nodes' names.
using Plan = std::map<std::string, Contract>;

Plan read_plan_file(const os::Path& path);
void write_plan_file(const os::Path& path, const Plan& plan);

/// The fields that are set, by their names in a plan file.
std::map<std::string, std::string> fields_of(const Contract& contract);

/// Combines each entry with what its node states itself.
void apply_plan(Graph& graph, const Plan& plan);
void apply_plan_file(Graph& graph, const os::Path& path);

}  // namespace keel
