// Turns the tile shape of a matmul variant into launches.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

enum class MatmulKernel { registers, stream, panel, split, local, matrix };

/// What a tile multiplies, and with which instruction. `portable` takes any dot product that a GPU has.
enum class Sums { floats, half_products, halves, portable, avx2, vnni };

struct MatmulTile {
    MatmulKernel kernel = MatmulKernel::registers;
    Sums sums = Sums::floats;
    int vector_width = 1;
    int rows = 1;            ///< TILE_M
    int vectors = 1;         ///< TILE_V
    int item_rows = 0;       ///< the most rows that one work-item goes through, where that is more than one tile
    int item_tiles = 1;      ///< tiles of columns that one work-item goes through
    int lanes = 1;           ///< the work-group, across columns
    int slices = 1;          ///< the work-group, across rows or across the sum
    int prefetch_bytes = 0;  ///< for tiles that read each weight once
    int panel_depth = 256;
    bool block_reads = false;
    Route layout = Route::none;  ///< of the matrix kernel

    Path path() const;

    /// The block of the output that one work-group makes.
    int group_rows() const;
    int group_columns() const { return vector_width * vectors * item_tiles * lanes; }
};

WhyNot why_not_matmul(const MatmulTile& tile, const OpDesc& op, const DeviceFacts& device);
KernelPlan plan_matmul(const MatmulTile& tile, const OpDesc& op, const DeviceFacts& device);

}  // namespace keel
