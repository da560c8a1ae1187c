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

/// The tiles of cpu/pixel_tile.cl cover a multiple of this many rows with none idle.
inline constexpr std::int64_t tile_row_step = 2;

inline std::int64_t group_channels(const KernelDesc& op) {
    return op.inputs[0].inner_size() / op.window().groups;
}
inline std::int64_t group_columns(const KernelDesc& op) {
    return op.output.inner_size() / op.window().groups;
}

/// The objection to a padded copy of the op's image with these sizes and this type.
WhyNot why_not_padded(const KernelDesc& op, const Shape& sizes, ElementType type);

struct ImageSource {
    BufferArgument buffer;
    TensorView view;
};

/// The op's image as f32 with neighbouring channels. Where it is not that already, the plan gains a launch.
ImageSource unpadded_image(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device, int vector_width);

void add_packed_filters(Launch& launch, WeightLayout layout);

/// The size of equal shares of `count`, as a multiple of `step`. It is at most `most`, rounded up to that. `takers`
/// divides the number of shares, as far as the rounding allows.
std::int64_t even_share(std::int64_t count, std::int64_t most, std::int64_t takers, std::int64_t step);

WhyNot why_not_convolution(const ConvolutionTile& tile, const KernelDesc& op);
KernelPlan plan_convolution(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device);

}  // namespace keel
