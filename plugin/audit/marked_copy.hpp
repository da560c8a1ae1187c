// keel audit --mark: the only part of the audit that knows OpenVINO's files.
#pragma once

#include "audit/repair.hpp"

namespace keel::audit {

/// The .xml and its weights. It refuses any other name.
std::vector<os::Path> files_of_marked_copy(const os::Path& xml);

/// Marks the layers behind `changes`, which `proofs` ran with, and more until the copy passes an audit. Gives how many.
std::size_t write_marked_copy(const std::vector<Subject>& subjects, Plan changes, const std::vector<Pass>& proofs);

}  // namespace keel::audit
