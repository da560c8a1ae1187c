// Steps that sort, and that search what is sorted.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// As i64, the indices of the `count` smallest elements of each row, in a stable order.
TensorRef sorting_order(Lowering& lowering, const TensorRef& rows, std::int64_t count);

/// The elements of a vector at these indices, in the indices' shape.
TensorRef look_up(Lowering& lowering, const TensorRef& vector, const TensorRef& indices);

/// For each value, how many elements of a sorted row come before it. The rows' other axes broadcast to the values'.
TensorRef search_rows(Lowering& lowering, const TensorRef& sorted, const TensorRef& values, bool after_equals,
                      ElementType index_type = ElementType::i64);

/// The tensor in another type.
TensorRef in_type(Lowering& lowering, const TensorRef& tensor, ElementType type);

/// The indices as i64. One outside an axis of this size is an error, and none counts from its end.
TensorRef checked_indices(Lowering& lowering, const TensorRef& indices, std::int64_t size);

struct SearchAttributes {
    bool after_equals = false;
    ElementType index_type = ElementType::i64;
    bool values_first = false;  ///< otherwise the sorted rows are the first input
};

/// SearchSorted and Bucketize. There is one sorted row for all values, or one for each row of them.
OperationPtr make_search(const SearchAttributes& params);

}  // namespace keel
