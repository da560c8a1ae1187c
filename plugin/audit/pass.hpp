// One pass over a scenario, node by node beside an f32 run.
#pragma once

#include <set>

#include "audit/scenario.hpp"
#include "keel/audit.hpp"
#include "runtime/plan_file.hpp"

namespace keel::audit {

/// All that stays the same from one pass to the next.
struct Subject {
    const Graph& graph;
    const Scenario& scenario;
    std::shared_ptr<Backend> backend;
    Settings settings;
    double threshold = 0;
    double max_kl = 0;
};

struct Pass {
    AuditRun run;
    Plan cures;

    /// A node whose result is not finite, though it is not to blame and no node before it passed the threshold.
    std::optional<std::size_t> symptom;
    int symptom_step = 0;

    /// The cause of a NaN in an output of the f32 run.
    std::optional<Fault> model_nan;

    /// For each of the run's nodes, those that wrote its inputs, and all the model's nodes that it stands for.
    std::vector<std::set<std::size_t>> sources;
    std::vector<std::vector<std::string>> parts;
};

enum class AfterFault {
    go_on,  ///< as the user's own run would
    heal,   ///< with the node's cured result, so that one pass finds the faults behind the first too
};

Pass run_pass(const Subject& subject, const Plan& changes, AfterFault after_fault);

}  // namespace keel::audit
