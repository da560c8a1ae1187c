// The host side of gpu/slice_pipeline.cl, on which matmuls and convolutions run where there are matrix units.
#pragma once

#include "kernel_selector/gpu/half_matrix.hpp"

namespace keel {

struct MatrixTile {
    HalfLayout layout;
    int rows = 16;          ///< GROUP_ROWS
    int columns = 64;       ///< GROUP_COLUMNS
    int warp_rows = 16;     ///< WARP_ROWS
    int warp_columns = 16;  ///< WARP_COLUMNS
    int line_words = 16;    ///< of each row and column in a slice

    std::int64_t warps() const { return std::int64_t{rows / warp_rows} * (columns / warp_columns); }
    std::int64_t items() const { return warps() * layout.lanes(); }
    std::map<std::string, int> parameters() const;
};

/// The sizes that gpu/slices.cl and gpu/staged_weights.cl give one op's slices.
class Slices {
public:
    Slices(const MatrixTile& tile, const KernelDesc& op, const Arithmetic& arithmetic);

    std::int64_t depth() const { return std::int64_t{tile_.line_words} * (arithmetic_.integer_sums ? 4 : 2); }

    /// The fewest slices that hold whole blocks.
    std::int64_t in_block() const { return ceil_div(arithmetic_.block, depth()); }
    std::int64_t count(std::int64_t op_depth) const { return round_up(ceil_div(op_depth, depth()), in_block()); }

    /// Of one slice of activations.
    std::int64_t bytes() const;
    int planes() const { return arithmetic_.refinement == Refinement::none ? 1 : 2; }

    /// gpu/slices.cl
    void define(Jit& jit) const;

    /// gpu/slice_pipeline.cl: its constants, the work-group and its local memory.
    void define_pipeline(Launch& launch, const DeviceFacts& device) const;

private:
    std::int64_t parts() const;
    bool keeps_zeros() const;
    bool keeps_sums() const;
    bool has_weight_scales() const;

    MatrixTile tile_;
    const KernelDesc& op_;
    Arithmetic arithmetic_;
};

/// f16 or bf16. The lanes of f16 also serve integers.
ElementType half_type_of(const Arithmetic& arithmetic);

}  // namespace keel
