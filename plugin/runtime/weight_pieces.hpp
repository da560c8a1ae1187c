// Weights that are larger than one buffer may be, as pieces of whole tiles of columns, and the ops that run on each.
#pragma once

#include "backends/backend.hpp"
#include "graph/operation.hpp"

namespace keel {

/// Columns are those of the output. Of a gated op's two matrices, or of experts, a piece holds the same columns of
/// each.
struct WeightPiece {
    std::unique_ptr<Buffer> buffer;
    std::int64_t first_column = 0;
    std::int64_t columns = 0;
};

/// One piece, where that fits in `largest_buffer`.
std::vector<WeightPiece> pack_pieces(const Weights& weights, int matrices, std::size_t largest_buffer, Backend& backend,
                                     Queue& queue);

/// The share of `op` that reads one of several pieces. A later piece of an embedding takes the output as a last input.
KernelDesc op_for_piece(KernelDesc op, const WeightPiece& piece);

}  // namespace keel
