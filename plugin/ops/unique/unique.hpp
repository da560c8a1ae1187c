// Operations that sort their input, and whose outputs have as many rows as they then find.
#pragma once

#include "graph/operation.hpp"

namespace keel {

struct UniqueAttributes {
    bool is_sorted = true;  ///< otherwise the results are in the order in which they first occur
    ElementType index_type = ElementType::i64;
    ElementType count_type = ElementType::i64;
};

/// The distinct elements, or with a second input the distinct slices along that axis. The other outputs are where each
/// first occurs, which of them each of the input's is, and how often each occurs. All NaNs are one value, the largest.
OperationPtr make_unique_operation(const UniqueAttributes& params);

/// The inputs are a sparse matrix's values, its two sizes, the row and column of each value, and the value that an
/// empty row gains in column 0. The outputs are the places and the values, sorted, and whether each row was empty.
OperationPtr make_fill_empty_rows();

}  // namespace keel
