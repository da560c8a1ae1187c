// From the findings of passes to causes, and to the changes that remove them.
#pragma once

#include "audit/pass.hpp"

namespace keel::audit {

/// A pass whose `first_fault` is the cause of all that it saw, with a cure for it where there is one.
Pass find_causes(const Subject& subject, const Plan& changes, AfterFault after_fault);

/// Gives whether anything was new.
bool add_changes(Plan& plan, const Plan& more);

/// Adds to `changes` until no subject has a fault, or nothing more helps. Gives the last pass of each.
std::vector<Pass> repair(const std::vector<Subject>& subjects, Plan& changes,
                         const std::function<void(const std::string&)>& progress);

}  // namespace keel::audit
