// The steps in which an 8B decoder spends its time, as descriptions with no data.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernel_selector/op.hpp"

namespace keel::test {

struct HotOp {
    std::string name;

    /// A shortened op has the same form, with sums that are short enough for a simulator.
    std::function<KernelDesc(bool shortened)> describe;
};

std::vector<HotOp> hot_ops();

}  // namespace keel::test
