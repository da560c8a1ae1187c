// What the hosts share that give Keel a model in pieces, and have no place of their own for its profile.
#pragma once

#include <mutex>
#include <set>

#include "keel/step.hpp"
#include "runtime/settings.hpp"

namespace keel {

class Backend;
class Request;
struct Workspace;

/// No piece has all the nodes that a plan or KEEL_FALLBACK names, so these are applied node by node.
class HostSettings {
public:
    explicit HostSettings(Settings read);

    bool names_matter() const {
        return !plan.empty() || !fallback_nodes_.empty() || settings.passes.precision.audited ||
               settings.explain_directory;
    }

    /// The node also answers to `other_name`, where the host has one for it that Keel does not use.
    void apply(Node& node, const std::string& other_name = {}) const;

    /// Warns of each name in the plan or in KEEL_FALLBACK that no node had so far.
    void report_unused_names() const;

    /// Where KEEL_EXPLAIN_DIR is set, writes the steps that the request would run to the next file in it.
    void explain(const std::string& device, Request& request, const std::vector<TensorRef>& inputs,
                 const std::vector<TensorRef>& targets = {}) const;

    Settings settings;  ///< without those two
    std::map<std::string, Contract> plan;

private:
    std::vector<std::string> fallback_nodes_;
    mutable std::mutex mutex_;
    mutable std::set<std::pair<std::string, std::string>> unused_names_;  ///< each after its property
};

/// The pieces of a model share these, so memory grows with the host's threads and not with the pieces.
class Workspaces {
public:
    /// Lends one that no other thread has.
    void lend(Backend& backend, const Settings& settings,
              const std::function<void(const std::shared_ptr<Workspace>&)>& body);

private:
    std::mutex mutex_;
    std::vector<std::shared_ptr<Workspace>> idle_;
};

/// The sums of PERF_COUNT. Steps whose nodes differ only in their numbers share a line.
class StepTimes {
public:
    void add(const std::vector<StepInfo>& steps);

    /// To standard error, under a title. It prints nothing where no step was added.
    void print(const std::string& title) const;

private:
    mutable std::mutex mutex_;
    std::map<std::string, std::pair<int, double>> totals_;
};

}  // namespace keel
