// A probe shows that an instruction works. Before its first use on a device and driver, a kernel that has such an
// instruction must also give the right answer as a whole, on a small case: its trial.
#pragma once

#include "backends/ocl/trial_job.hpp"
#include "kernel_selector/selector.hpp"

namespace keel::ocl {

bool has_vendor_route(const KernelPlan& plan);

struct TrialPlan {
    KernelDesc op;
    std::vector<KernelPlan> plans;   ///< for the device, and for one compute unit where that splits the work otherwise
    bool has_same_programs = false;  ///< else no small op gets them, and these come from the same variant
};

/// Nothing, where the variant takes no small op of this kind.
std::optional<TrialPlan> plan_trial(const KernelDesc& op, const Selection& selection, const DeviceFacts& facts);

TrialJob job_of(const TrialPlan& trial, const Arithmetic& arithmetic, const Templates& templates,
                const DeviceFacts& facts);

class Trials {
public:
    Trials(std::shared_ptr<Device> device, DeviceFacts facts, Templates templates, DiskCache cache, bool shows_progress)
        : device_(std::move(device)),
          facts_(facts),
          templates_(std::move(templates)),
          cache_(std::move(cache)),
          shows_progress_(shows_progress) {}

    /// Why the selection must not run. `programs` are those of its launches.
    WhyNot why_unsafe(const KernelDesc& op, const Selection& selection,
                      const std::vector<std::shared_ptr<const Program>>& programs);

private:
    WhyNot verdict_of(const KernelDesc& op, const Selection& selection);
    WhyNot hold_trial(const TrialPlan& trial, const Arithmetic& arithmetic, const std::string& key);
    TrialOutcome run_here(const TrialJob& job, const std::string& key);

    std::shared_ptr<Device> device_;
    DeviceFacts facts_;
    Templates templates_;
    DiskCache cache_;
    bool shows_progress_;
};

}  // namespace keel::ocl
