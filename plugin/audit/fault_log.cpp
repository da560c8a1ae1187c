#include "audit/fault_log.hpp"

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
    if (has_logged_ || !StepProbe::writes_floats(step.prepared->op))
        return void(probe_.run(*step.prepared, queue, bindings));
    const Examination seen = probe_.examine(step, queue, bindings, false, true);
    // A copy may move memory that nothing has written yet.
    const bool makes_nan = step.prepared->op.kind != OpKind::copy && range_of(probe_.values(), false).nans != 0;
    if (!seen.fault && !makes_nan) return;
    has_logged_ = true;
    Fault fault{step.node->name, Stage::source,
                FaultKind::nan,  0,
                false,           "f32 gives NaN here too, so no contract can repair it"};
    if (seen.fault) fault = {step.node->name, seen.fault->stage, seen.fault->kind, 0, true, seen.fault->detail};
    log_(printable(
        fmt::format("first fault, in graph {}: {}{}", graphs_, describe(fault, false),
                    seen.fault ? fmt::format(" A plan with {} repairs it.", describe(seen.fault->cure)) : "")));
}

}  // namespace keel::audit
