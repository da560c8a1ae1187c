#include "audit/fault_log.hpp"

#include <utility>

#include "audit/report.hpp"
#include "base/errors.hpp"
#include "base/terminal.hpp"

namespace keel::audit {

FaultLog::FaultLog(Workspace& workspace, Backend& backend, const Settings& settings,
                   std::function<void(const std::string&)> log)
    : probe_(backend, settings, AuditOptions().threshold), log_(std::move(log)) {
    workspace.step_runner = [this](const Step& step, Queue& queue, const Bindings& bindings) {
        run(step, queue, bindings);
    };
}

void FaultLog::run(const Step& step, Queue& queue, const Bindings& bindings) {
    if (is_done_ || !StepProbe::writes_floats(step.prepared->op))
        return void(probe_.run(*step.prepared, queue, bindings));
    const Examination seen = probe_.examine(step, queue, bindings, false, true);
    // A copy may move memory that nothing has written yet.
    const bool makes_nan = step.prepared->op.kind() != OpKind::copy && range_of(probe_.values(), false).nans != 0;
    is_done_ = makes_nan || seen.own.non_finite() != 0;
    if (!is_done_ && (!seen.fault || has_logged_)) return;
    const char* title = std::exchange(has_logged_, true) ? "first result that is not finite" : "first fault";
    Fault fault{step.node->name, Stage::source,
                FaultKind::nan,  0,
                false,           "f32 gives NaN here too, so no contract can repair it"};
    if (seen.fault) fault = {step.node->name, seen.fault->stage, seen.fault->kind, 0, true, seen.fault->detail};
    log_(printable(
        fmt::format("{}, in graph {}: {}{}", title, graphs_, describe(fault, false),
                    seen.fault ? fmt::format(" A plan with {} repairs it.", describe(seen.fault->cure)) : "")));
}

}  // namespace keel::audit
