// Which cases a variant runs in the walk over the registry.
#pragma once

#include "kernel_selector/device_facts.hpp"
#include "ops/case.hpp"

namespace keel::test {

/// The matrix tiles of one op and arithmetic are one template in many lanes and sizes, and each program takes PoCL
/// seconds. So they deal the programs out: each case runs on one of them at least, and each of them runs some.
/// The siblings of flash attention and of its decoder take a few cases.
/// Each integer matmul takes one of Q2_K and the IQ types, and the float ones take none.
/// Any other variant gets all cases, and so do these where KEEL_EVERY_CASE is set.
std::vector<check::Case> share_of(const std::string& variant, OpKind op, const std::optional<DeviceFacts>& facts);

}  // namespace keel::test
