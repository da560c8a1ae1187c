// `keel check`: every variant that a device accepts, on every case.
#pragma once

#include "backends/backend.hpp"
#include "keel/core.hpp"
#include "ops/case.hpp"

namespace keel::check {

/// Refuses an unknown op, and a shape that fits none of the ops.
std::vector<OpKind> ops_to_check(const CheckFilter& filter);

/// The variants of an op that the backend of this name has. `facts` are given for an OpenCL device.
std::vector<std::string> variants_of(const std::string& device, const std::optional<DeviceFacts>& facts, OpKind op);

/// A task that runs just this variant, or else the reason why it does not take the op.
std::unique_ptr<Task> prepare_variant(Backend& backend, const std::optional<DeviceFacts>& facts,
                                      const std::string& variant, const KernelDesc& op, std::string& why_not_taken);

/// With every route that works, even those that this kind of device would never be given.
DeviceFacts facts_to_check(const DeviceReport& device, const std::vector<Route>& working_routes);

struct Subject {
    OpKind op;
    std::string variant;
    std::string why_skipped;

    CheckResult blank_result() const {
        return {.variant = variant, .op = std::string(to_string(op)), .why_skipped = why_skipped};
    }
};

/// Refuses a filter that leaves none. `device` is a backend's name.
std::vector<Subject> subjects_of(const std::string& device, const std::optional<DeviceFacts>& facts,
                                 const CheckFilter& filter);

CheckResult check_variant(Backend& backend, const std::optional<DeviceFacts>& facts, const Subject& subject,
                          const std::vector<Case>& cases);

std::vector<CheckResult> check_in_this_process(Backend& backend, const std::optional<DeviceFacts>& facts,
                                               const std::vector<Subject>& subjects, const Shape& shape,
                                               const Progress& progress);

}  // namespace keel::check
