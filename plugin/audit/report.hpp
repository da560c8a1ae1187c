// An audit's report for a terminal, for a script, and for a browser.
#pragma once

#include "keel/audit.hpp"

namespace keel::audit {

std::string as_summary(const AuditReport& report);
std::string as_json(const AuditReport& report);
std::string as_html(const AuditReport& report);

/// The pieces of text that the summary and the page share.
std::string describe(const Fault& fault, bool names_step);
std::string describe(const Contract& change);
std::string describe_settings(const AuditRun& run);
std::string describe_error(double error);

/// Whether its result stays NaN or infinite, whatever is widened.
inline bool defeats_any_plan(const NodeAudit& node) {
    return node.fault && !node.fault->repairable && node.fault->kind != FaultKind::error;
}

/// What came of the repair, a sentence each.
std::vector<std::string> outcome(const AuditReport& report);

}  // namespace keel::audit
