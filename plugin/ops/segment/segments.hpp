// Operations that reduce runs of neighbours along an axis, where each run has a length of its own.
#pragma once

#include "graph/operation.hpp"

namespace keel {

/// How the rows that are looked up are put into bags.
enum class Bags {
    packed,    ///< each row of the indices is a bag
    offsets,   ///< the third input has the first index of each bag
    segments,  ///< the third input has the bag of each index, and the fourth the number of bags
};

/// The inputs are a table, indices, and those of `bags`. Unless the bags are packed, the row that fills an empty one
/// may follow, where -1 stands for zeros. The last input may be a weight for each index.
OperationPtr make_embedding_bag(Bags bags, bool takes_mean);

/// The inputs are the data, the segment of each of its rows, and with `has_count` the number of segments, past which
/// rows are left out. An empty segment gives zeros, or the lowest finite value.
OperationPtr make_segment_max(bool has_count, bool fills_with_lowest);

/// The second input has the sizes of the axes after the channels. The second output has the place of each maximum in
/// its channel.
OperationPtr make_adaptive_max_pool(ElementType index_type);

/// x / (bias + alpha * squares / size ^ axes) ^ beta, where the squares are those of x's neighbours on each axis.
struct LocalResponse {
    double alpha = 0;
    double beta = 0;
    double bias = 0;
    std::int64_t size = 1;
    std::int64_t before = 0;  ///< how many neighbours count on each side
    std::int64_t after = 0;
};

/// The second input has the axes.
OperationPtr make_local_response_norm(const LocalResponse& params);

}  // namespace keel
