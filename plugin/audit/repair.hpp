// From the findings of passes to causes, and to the changes that remove them.
#pragma once

#include "audit/observer.hpp"
#include "audit/scenario.hpp"

namespace keel::audit {

/// All that stays the same from one pass to the next.
struct Subject {
    const Graph& graph;
    const Scenario& scenario;
    std::shared_ptr<Backend> backend;
    Settings settings;
    const AuditOptions& options;

    void progress(const std::string& text) const {
        if (options.progress) options.progress(text);
    }
};

/// A pass whose `first_fault` is the cause of all that it saw, with a cure for it where there is one.
Pass find_causes(const Subject& subject, const Plan& changes, bool heals);

/// The same for a run that cannot be repeated. What find_causes would prove by widening, this estimates.
Pass estimate_causes(Pass pass, double max_kl);

/// Gives whether anything was new.
bool add_changes(Plan& plan, const Plan& more);

/// Adds to `changes` until no subject has a fault, or nothing more helps. Gives the last pass of each.
std::vector<Pass> repair(const std::vector<Subject>& subjects, Plan& changes);

bool have_no_fault(const std::vector<Pass>& passes);

}  // namespace keel::audit
