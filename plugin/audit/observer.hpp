// Runs each step of a workspace beside an f32 run, and records what it sees. Every audit goes through this.
#pragma once

#include <set>

#include "audit/shadows.hpp"
#include "audit/step_probe.hpp"
#include "runtime/plan_file.hpp"

namespace keel::audit {

/// The findings of one run of a model, over all its inferences.
struct Pass {
    AuditRun run;
    Plan cures;
    int step = 0;  ///< the inference in hand

    /// A node whose result is not finite, though it is not to blame and no node before it passed the threshold.
    std::optional<std::size_t> symptom;
    int symptom_step = 0;

    std::optional<Fault> first_non_finite;
    std::optional<Fault> model_nan;  ///< the cause of a NaN in an output of the f32 run
    Divergence divergence;

    struct Links {
        std::set<std::size_t> sources;   ///< the nodes that wrote its inputs
        std::vector<std::string> parts;  ///< all the model's nodes that it stands for
        bool is_host_cache = false;      ///< no plan changes its type
    };
    std::vector<Links> links;                   ///< for each of the run's nodes
    std::map<std::string, std::size_t> places;  ///< of the run's nodes, by name

    /// Compares an output with the f32 run's, and gives whether it is as finite. Only logits have a `vocabulary`.
    bool add_output(std::span<const float> got, std::span<const float> right, std::size_t vocabulary,
                    const std::optional<Fault>& nan_origin);
};

class Observer {
public:
    /// Takes over the steps of a workspace, which must be a ShadowBackend's.
    Observer(Pass& pass, Workspace& workspace, const Settings& settings, const ProbeOptions& options);
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;

    /// The graph whose steps come next.
    void expect(const Graph& graph);

    ShadowQueue& queue;

private:
    void run_step(const Step& step, const Bindings& bindings);
    void run_in_f32(const Step& step, Bindings bindings);
    std::size_t record(const Step& step, const Examination& seen, const ValueRange& range, const Difference& so_far);
    Fault origin_of_nan(const Step& step, const Bindings& bindings);

    Pass& pass_;
    ProbeOptions options_;
    StepProbe probe_;
    std::set<const Node*> masks_;
    std::vector<float> reference_;
};

}  // namespace keel::audit
