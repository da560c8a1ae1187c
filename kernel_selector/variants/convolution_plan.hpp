// Turns the tile shape of a convolution variant into launches.
#pragma once

#include "kernel_selector/gpu/matrix_tile.hpp"

namespace keel {

enum class ConvolutionKernel { panel, local, matrix, direct };

/// Rows are output pixels, and columns are output channels.
struct ConvolutionTile {
    ConvolutionKernel kernel = ConvolutionKernel::direct;
    int vector_width = 1;
    int rows = 1;        ///< TILE_M
    int vectors = 1;     ///< TILE_V
    int item_rows = 0;   ///< the most rows that one work-item goes through, where that is more than one tile
    int item_tiles = 1;  ///< tiles of columns that one work-item goes through
    int side = 1;        ///< of a square work-group
    MatrixTile matrix;   ///< for the kernel of that name, in the place of the sizes above
};

WhyNot why_not_convolution(const ConvolutionTile& tile, const KernelDesc& op);
KernelPlan plan_convolution(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
