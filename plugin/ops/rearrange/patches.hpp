// Operations that cut images into blocks or patches, and put them together again.
#pragma once

#include "ops/windows.hpp"

namespace keel {

/// SpaceToBatch, and BatchToSpace, which undoes it. The other inputs have, for each axis, the size of a block and the
/// pads or crops before and after it.
OperationPtr make_batch_blocks(bool to_space);

/// [B, C, ...] -> [B, taps * C, ...]: what a window sees at each of its places. Padding is zeros.
OperationPtr make_image_patches(WindowAttributes window, Shape taps);

/// Col2Im: [B, C * taps, places] -> [B, C, ...], where patches that overlap are summed. B may be left out. The other
/// inputs are the sizes of the image, and those of a patch.
OperationPtr make_patches_to_image(WindowAttributes window);

/// The data, with a slice replaced by the second input. The other inputs are those of Slice.
OperationPtr make_slice_scatter();

}  // namespace keel
