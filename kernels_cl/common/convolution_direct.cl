// A convolution whose lanes may each belong to a different group, as in a depthwise one. With VEC 1 it is the portable
// kernel.
//
// TILE_M  pixels that share each decoded weight. TILE_V is 1
//
// A work-item takes `item_rows` pixels and `item_columns` output channels.
#include "common/patches.cl"

INLINE vfloat load_lanes(__global const float* pixel, const int channels[VEC]) {
    float lanes[VEC];
    UNROLL for (int i = 0; i < VEC; ++i) lanes[i] = pixel[channels[i]];
    return VLOAD(lanes);
}

// For groups that fill half a vector.
INLINE vfloat load_halves(__global const float* pixel, int low, int high) {
    return LANE_INDICES < VEC / 2 ? (vfloat)pixel[low] : (vfloat)pixel[high];
}

#if VEC > 1
// For groups of 4 channels in and out, as ResNeXt's are: each lane gets channel `i` of its group.
INLINE vfloat spread_quads(vfloat channels, int i) {
    union {
        vfloat vector;
        float lanes[VEC];
    } given = {channels}, spread;
    UNROLL for (int lane = 0; lane < VEC; ++lane) spread.lanes[lane] = given.lanes[lane / 4 * 4 + i];
    return spread.vector;
}
#endif

#define CHANNEL_OF(lane) (SMALLER(column + (lane), end_column - 1) / group_columns * group_channels)

// READ gives the vector of inputs from the pointer `place`.
#define ADD_PATCHES(READ)                                                                       \
    NO_UNROLL for (uint k = 0, run = 0; k < depth; ++run) {                                     \
        long at = RUN_START(run);                                                               \
        NO_UNROLL for (const uint end = k + patch.size[0]; k < end; ++k) {                      \
            const vfloat weight = decode(columns, k / STEP_DEPTH * STEP_DEPTH, k % STEP_DEPTH); \
            FOR_TILE_ROWS(r) {                                                                  \
                __global const float* place = starts[r] + at;                                   \
                MULTIPLY_ADD(sums[r][0], READ, weight);                                         \
            }                                                                                   \
            at += patch_view.stride[0];                                                         \
        }                                                                                       \
    }

__kernel void convolution_direct(PATCH_PARAMS, int group_columns, int group_channels, int item_columns, int item_rows) {
    const long first_column = (long)get_global_id(0) * item_columns;
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    const int end_column = SMALLER(first_column + item_columns, extent.size[0]);
    if (first_column >= end_column) return;
    const bool is_depthwise = group_columns == 1 && group_channels == 1;
    SEEK_OUTPUT(batch, 2)

    for (long row = first_row; row < SMALLER(first_row + item_rows, extent.size[1]); row += TILE_M) {
        __global const float* starts[TILE_M];
        FOR_TILE_ROWS(r) starts[r] = left + PATCH_START(batch, row + r);
        for (int column = first_column; column < end_column; column += VEC) {
            const Columns columns = OPEN_COLUMNS(0, column);
            vfloat sums[TILE_M][TILE_V];
            FOR_TILE_ROWS(r) sums[r][0] = 0;
            if (VEC > 1 && is_depthwise && column + VEC <= end_column) {
                ADD_PATCHES(VLOAD(place + column))
#if VEC > 1 && defined(PACKED_COLUMNS)
            } else if (group_columns == 4 && group_channels == 4 && patch.size[0] == 4 && column + VEC <= end_column) {
                NO_UNROLL for (uint tap = 0; tap < depth / 4; ++tap) {
                    const long at = RUN_START(tap);
                    UNROLL for (uint i = 0; i < 4; ++i) {
                        const vfloat weight = decode(columns, tap / 2 * STEP_DEPTH, tap % 2 * 4 + i);
                        FOR_TILE_ROWS(r) {
                            const vfloat channels = READ_LANES(float, starts[r] + at + column);
                            MULTIPLY_ADD(sums[r][0], spread_quads(channels, i), weight);
                        }
                    }
                }
#endif
            } else if (VEC > 1 && group_columns * 2 % VEC == 0) {
                const int low = CHANNEL_OF(0);
                const int high = CHANNEL_OF(VEC / 2);
                ADD_PATCHES(load_halves(place, low, high))
            } else {
                int channels[VEC];
                for (int i = 0; i < VEC; ++i) channels[i] = CHANNEL_OF(i);
                ADD_PATCHES(load_lanes(place, channels))
            }
            WRITE_TILE(sums, row, column)
        }
    }
}
