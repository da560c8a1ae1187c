#pragma once

#include "ops/case.hpp"

namespace keel::check {

struct RecurrenceShape {
    std::int64_t sequences = 1;
    std::int64_t tokens = 1;
    std::int64_t groups = 1;  ///< each has its own queries and keys
    std::int64_t heads = 1;   ///< in a group
    std::int64_t rows = 1;
    std::int64_t columns = 1;
    bool decays_by_column = false;
};

/// Random data in the ranges that models have, so that the state stays near 1.
Case recurrence_case(const std::string& name, const RecurrenceParams& params, const RecurrenceShape& shape,
                     Layout layout = Layout::dense);

}  // namespace keel::check
