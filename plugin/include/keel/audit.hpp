// Where a model loses precision, and the changes that repair it. docs/audit.md explains each figure.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "keel/precision.hpp"

namespace keel {

struct AuditOptions {
    int steps = 0;            ///< greedy steps of a stateful decoder, after its prompt
    bool half = false;        ///< the settings of a half-precision GPU, with quantised activations and without
    double threshold = 0.05;  ///< a node's own relative error above this is a fault
    bool repair = true;

    /// Files to write. An empty path writes none.
    std::filesystem::path plan_out;
    std::filesystem::path mark;
    std::filesystem::path html;

    std::function<void(const std::string&)> progress;

    double max_kl = 0.003;  ///< logits whose mean KL divergence from f32, in nats, is above this are a fault
};

enum class FaultKind { overflow, underflow, nan, error };
KEEL_API std::string_view to_string(FaultKind kind);

struct Fault {
    std::string node;
    Stage stage = Stage::store;
    FaultKind kind = FaultKind::error;
    int step = 0;            ///< 0 is the prompt, or the only run
    bool repairable = true;  ///< false where the f32 run has it too
    std::string detail;
};

struct StageCounts {
    std::uint64_t overflow = 0;
    std::uint64_t underflow = 0;
    std::uint64_t nan = 0;
};

/// Over all steps. A figure is missing where there was no finite value to take it from.
struct NodeAudit {
    std::string name;
    std::string type;
    Contract used;
    std::optional<double> least;  ///< of the finite values in the f32 run
    std::optional<double> most;
    std::optional<double> headroom;  ///< the limit of its `store` over its largest magnitude
    std::optional<double> error;     ///< against f32 on the same inputs
    std::optional<double> error_so_far;
    std::uint64_t non_finite = 0;       ///< elements that are finite in the f32 run and not here
    std::array<StageCounts, 4> counts;  ///< by Stage
    std::optional<Fault> fault;
};

/// One run beside f32.
struct AuditRun {
    std::map<std::string, std::string> settings;  ///< the properties that bear on precision
    std::optional<Fault> first_fault;
    std::vector<NodeAudit> nodes;
    double output_error = 0;  ///< the worst relative error of an output, or infinity
    double milliseconds = 0;

    /// Over the rows of the logits, where the model gives any: the mean KL divergence from f32, and the share that have
    /// its top token.
    std::optional<double> kl;
    std::optional<double> same_top;
};

struct KEEL_API AuditReport {
    std::string model;
    std::string device;
    int steps = 0;

    /// One run for each set of settings that was tried. The first with a fault comes first.
    std::vector<AuditRun> before;

    /// The same runs with `changes`. There are none where nothing was changed.
    std::vector<AuditRun> after;
    std::map<std::string, Contract> changes;
    bool repaired = false;

    /// Of ordinary runs on this device, with no KEEL_NARROWEST, where there was a repair.
    double milliseconds_before = 0;
    double milliseconds_after = 0;

    std::filesystem::path plan_file;    ///< where one was written
    std::filesystem::path marked_file;  ///< likewise. It has passed an audit of its own
    std::size_t marks = 0;

    const std::optional<Fault>& first_fault() const { return before.front().first_fault; }
    bool is_clean() const { return repaired || !first_fault(); }

    std::string summary() const;
    std::string to_json() const;
    std::string to_html() const;
};

}  // namespace keel
