// A convolution as a matmul whose left operand is never stored. Its image is f32, and has its padding in place.
//
// A row is the patch of one output pixel: `pixels` and `left_view` say where each starts, and `patch` and `patch_view`
// where its K elements lie from there. Those come in runs of patch.size[0].
//
// ONE_PHASE  defined where a transposed convolution makes only the outputs that share their taps, and so reads none of
//            the zeros between its pixels. `filter_view` gives the depth in the filters of each element of a patch
#include "common/tile_float.cl"

#ifdef ONE_PHASE
#define PATCH_PARAMS MATMUL_PARAMS, Extent pixels, View patch_view, Extent patch, View filter_view
#else
#define PATCH_PARAMS MATMUL_PARAMS, Extent pixels, View patch_view, Extent patch
#endif

// Rows past the end repeat the last one.
#define PATCH_START(batch, row) \
    offset_of(&pixels, &left_view, (batch) * extent.size[1] + SMALLER(row, extent.size[1] - 1), 0)
#define RUN_START(run) offset_of(&patch, &patch_view, run, 1)
