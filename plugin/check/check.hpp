// `keel check`: every variant that a device accepts, on every case.
#pragma once

#include "backend/backend.hpp"
#include "check/case.hpp"
#include "keel/core.hpp"

namespace keel::check {

/// Refuses an unknown op, and a shape that fits none of the ops.
std::vector<OpKind> ops_to_check(const CheckFilter& filter);

/// The variants of an op that a backend has. `facts` are given for an OpenCL device.
std::vector<std::string> variants_of(const Backend& backend, const std::optional<DeviceFacts>& facts, OpKind op);

/// A task that runs just this variant, or else the reason why it does not take the op.
std::unique_ptr<Task> prepare_variant(Backend& backend, const std::optional<DeviceFacts>& facts,
                                      const std::string& variant, const OpDesc& op, std::string& why_not_taken);

std::vector<CheckResult> check_device(Backend& backend, const std::optional<DeviceFacts>& facts,
                                      const CheckFilter& filter, const Progress& progress);

}  // namespace keel::check
