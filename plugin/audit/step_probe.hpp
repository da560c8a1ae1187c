// Runs one step beside its f32 twin on the same inputs, and tells which stage is to blame for a difference.
#pragma once

#include "audit/measures.hpp"
#include "keel/audit.hpp"
#include "kernel_selector/tallies.hpp"
#include "runtime/schedule.hpp"

namespace keel::audit {

/// The fields of `used` that are not f32, each set to f32.
Contract all_widened(const Contract& used);

struct Diagnosis {
    Stage stage = Stage::store;
    FaultKind kind = FaultKind::error;
    std::string detail;
    Contract cure;  ///< the cheapest fields that remove the fault
    std::shared_ptr<const PreparedOp> cured;
};

struct Examination {
    Tallies tallies;
    Difference own;
    std::optional<Diagnosis> fault;
};

class StepProbe {
public:
    StepProbe(Backend& backend, const Settings& settings, double threshold)
        : backend_(backend), settings_(settings), threshold_(threshold) {}

    static bool writes_floats(const KernelDesc& op);

    /// Runs the step as it is, and waits for it.
    Tallies run(const PreparedOp& prepared, Queue& queue, Bindings bindings);

    /// Runs a step that writes floats, and leaves its output in `values()`. A step that `may_overwrite` an input, or
    /// that writes rows by index, is examined on a copy first.
    Examination examine(const Step& step, Queue& queue, const Bindings& bindings, bool is_mask, bool may_overwrite);

    const std::vector<float>& values() const { return values_; }

    /// The op with every stage in f32. Where its inputs or its output hold a cache, `retype` can make that f32 too.
    std::shared_ptr<const PreparedOp> in_f32(const Step& step, const std::function<void(KernelDesc&)>& retype);

private:
    enum class Form { apart, twin, shadow };

    std::shared_ptr<const PreparedOp> derived(const Step& step, Form form, const std::function<KernelDesc()>& make);
    Tallies run_apart(const PreparedOp& prepared, Queue& queue, Bindings bindings, std::vector<float>& values);
    Diagnosis diagnose(const Step& step, Queue& queue, const Bindings& bindings, bool is_mask, const Examination& seen);

    Backend& backend_;
    const Settings& settings_;
    double threshold_;
    std::map<std::pair<std::shared_ptr<const PreparedOp>, Form>, std::shared_ptr<const PreparedOp>> derived_;
    std::unique_ptr<Buffer> tallies_;
    std::unique_ptr<Buffer> scratch_;
    std::vector<float> values_;
    std::vector<float> twin_values_;
};

}  // namespace keel::audit
