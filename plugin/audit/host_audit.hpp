// KEEL_AUDIT: the audit of a host's own run, which Keel sees once, graph by graph.
#pragma once

#include "audit/observer.hpp"
#include "runtime/host_settings.hpp"

namespace keel::audit {

/// One for a process, so that a model which is split between devices gets one report and one plan.
class HostAudit {
public:
    using Log = std::function<void(const std::string&)>;
    HostAudit(const HostSettings& host, Log log) : host_(host), log_(std::move(log)) {}

    struct Output {
        Buffer* buffer = nullptr;
        TensorView view;
        bool is_logits = false;
    };

    /// `compute` runs the graph on a workspace of a ShadowBackend, and waits for it.
    void observe(Workspace& workspace, const Graph& graph, const std::vector<Output>& outputs,
                 const std::function<void()>& compute);

    /// Before a workspace is destroyed. After the last that ran a graph, it reports.
    void close(const Workspace& workspace);

private:
    void log_faults(const Pass& pass);
    AuditReport write_files(const Pass& pass) const;

    const HostSettings& host_;
    Log log_;
    std::mutex mutex_;
    Pass pass_;
    std::map<const Workspace*, Observer> observers_;
    std::string device_;
    std::set<std::string> logged_;  ///< the titles and the faults
};

}  // namespace keel::audit
