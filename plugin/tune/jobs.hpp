// What `keel tune` times: ops with made-up data, in the shapes of a model or of a standard set.
#pragma once

#include "ops/case.hpp"

namespace keel::tune {

/// The sizes are rows, N and K for a matmul, queries, keys and a head's size for attention, and else rows and length.
struct Job {
    Shape shape;
    std::function<check::Case(const Shape&)> make;

    /// With the fields that selection reads, and no data.
    KernelDesc op;
};

std::vector<Job> standard_jobs(const PrecisionSettings& settings);

/// Nothing, for an op that is not tuned. With `one_row`, the same op as a decoder's step has it.
std::optional<Job> job_like(const KernelDesc& op, bool one_row);

}  // namespace keel::tune
