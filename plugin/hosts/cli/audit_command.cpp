#include <fmt/core.h>

#include "base/terminal.hpp"
#include "hosts/cli/inputs.hpp"

namespace keel::cli {

int audit_model(const Options& options) {
    Core core = configured_core(options);
    const std::shared_ptr<Model> model = core.read_model(options.model);
    ProgressLine progress;
    AuditOptions audit = options.audit;
    audit.progress = [&](const std::string& text) { progress.show(text); };
    const AuditReport report = core.audit(model, read_inputs(model->inputs(), options), options.device, {}, audit);
    progress.show("");
    fmt::print("{}", options.json ? report.to_json() + "\n" : report.summary());
    if (!options.json && !audit.html.empty()) fmt::print("The page is {}.\n", printable(audit.html.string()));
    return report.is_clean() ? exit_success : exit_failed;
}

}  // namespace keel::cli
