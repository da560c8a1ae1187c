// Runs one step beside its f32 twin on the same inputs, and tells which stage is to blame for a difference.
#pragma once

#include "audit/measures.hpp"
#include "keel/audit.hpp"
#include "kernel_selector/tallies.hpp"
#include "runtime/schedule.hpp"

namespace keel::audit {

/// The fields of `used` that are not f32, each set to f32.
Contract all_widened(const Contract& used);

struct Examination {
    Tallies tallies;
    Difference own;
    std::optional<Fault> fault;
    Contract cure;  ///< the cheapest fields that remove the fault
};

struct ProbeOptions {
    double threshold = 0;
    bool heals = false;    ///< a faulty step leaves its cured result, so that one run finds the faults behind it too
    bool in_host = false;  ///< a host owns the tensors: a step may overwrite an input, and a cache keeps its type
};

class StepProbe {
public:
    StepProbe(Backend& backend, Queue& queue, const Settings& settings, const ProbeOptions& options)
        : backend_(backend), queue_(queue), settings_(settings), options_(options) {}

    static bool writes_floats(const KernelDesc& op);

    /// Runs the step as it is, and waits for it.
    Tallies run(const PreparedOp& prepared, Bindings bindings);

    /// Runs a step that writes floats, and leaves its output, as it was before any healing, in `values()`.
    Examination examine(const Step& step, const Bindings& bindings, bool is_mask);
    const std::vector<float>& values() const { return values_; }

    /// Runs the step with every stage in f32. Where its inputs or its output hold a cache, `retype` can widen that too.
    void run_in_f32(const Step& step, const Bindings& bindings, const std::function<void(KernelDesc&)>& retype,
                    std::vector<float>& values);

private:
    enum class Form { apart, twin, shadow, shadow_apart };

    std::shared_ptr<const PreparedOp> derived(const Step& step, Form form, const std::function<KernelDesc()>& make);
    Tallies run_apart(const PreparedOp& prepared, Bindings bindings, std::vector<float>& values);

    /// Fills in the fault and its cure, and gives the cured op.
    std::shared_ptr<const PreparedOp> diagnose(const Step& step, const Bindings& bindings, bool is_mask,
                                               Examination& seen);

    Backend& backend_;
    Queue& queue_;
    const Settings& settings_;
    ProbeOptions options_;
    std::map<std::pair<std::shared_ptr<const PreparedOp>, Form>, std::shared_ptr<const PreparedOp>> derived_;
    std::unique_ptr<Buffer> tallies_;
    std::unique_ptr<Buffer> scratch_;
    std::vector<float> values_;
    std::vector<float> twin_values_;
};

}  // namespace keel::audit
