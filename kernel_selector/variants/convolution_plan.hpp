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

struct ImageSource {
    BufferArgument buffer;
    TensorView view;
};

/// The op's image as f32 with neighbouring channels. Where it is not that already, the plan gains a launch.
ImageSource unpadded_image(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device, int vector_width);

void add_packed_filters(Launch& launch, WeightLayout layout);

/// Rows for each work-item, in equal shares. With the `other_items` that each share has, the cores divide their number.
std::int64_t share_rows(const ConvolutionTile& tile, std::int64_t rows, std::int64_t other_items, std::int64_t cores,
                        std::int64_t least_items_per_core);

WhyNot why_not_convolution(const ConvolutionTile& tile, const KernelDesc& op);
KernelPlan plan_convolution(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
