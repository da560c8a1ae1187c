// A convolution on a GPU: fc_bf_tiled_local over patches.
//
// The parameters are those of gpu/local_tile.cl. A work-group has a multiple of STAGE_DEPTH work-items.
#include "common/grouped_columns.cl"
#include "gpu/local_tile.cl"

#define STAGE_DEPTH 32

// offset_of for a patch, which has the channels and three axes of taps at most, and so needs fewer registers.
INLINE long offset_in_patch(const Extent* patch, const View* view, uint k) {
    long offset = view->offset;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        const uint outer = k / (uint)patch->size[axis];
        offset += (k - outer * (uint)patch->size[axis]) * view->stride[axis];
        k = outer;
    }
    return offset + k * view->stride[3];
}

__kernel void convolution_local(GROUPED_PARAMS) {
    __local long starts[GROUP_M];
    __local float left_stage[GROUP_M][STAGE_DEPTH + 1];
    __local float right_stage[STAGE_DEPTH][GROUP_N];
    OPEN_GROUP;
    const Columns filters = OPEN_FILTERS(batch, first_column + item % GROUP_N);
    for (int row = item; row < GROUP_M; row += GROUP_ITEMS) starts[row] = PATCH_START(batch, first_row + row);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint k = 0; k < depth; k += STAGE_DEPTH) {
        const uint own = item % STAGE_DEPTH;
        const long within = offset_in_patch(&patch, &patch_view, SMALLER(k + own, depth - 1));
        for (int row = item / STAGE_DEPTH; row < GROUP_M; row += GROUP_ITEMS / STAGE_DEPTH)
            left_stage[row][own] = k + own < depth ? left[starts[row] + within] : 0.0f;
        for (uint part = item / GROUP_N * 8; part < STAGE_DEPTH; part += COLUMN_LOADERS * 8) {
#ifdef ONE_PHASE
            const uint first = offset_in_patch(&patch, &filter_view, k + part);
#else
            const uint first = k + part;
#endif
            UNROLL for (uint i = 0; i < 8; ++i) {
                right_stage[part + i][item % GROUP_N] = k + part + i < depth ? decode(filters, first, i) : 0.0f;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // Unrolled whole, its reads are all made first, and spill where a thread has 32 lanes.
        _Pragma("unroll 4") for (int i = 0; i < STAGE_DEPTH; ++i) {
            FOR_TILE(r, v)
            MULTIPLY_ADD(sums[r][v], left_stage[slice + r * SLICES][i], right_stage[i][lane + v * LANES]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    WRITE_GROUP
}
