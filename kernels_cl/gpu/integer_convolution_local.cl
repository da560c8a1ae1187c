// An integer convolution on a GPU. A work-group stages quads of both operands in local memory, and its columns lie in
// one group.
//
// SIDE            of the square work-group
// TILE_M, TILE_V  pixels and output channels for each work-item
// STAGE_QUADS     the depth of a stage. It divides the work-group's size
#include "common/code_filters.cl"

#define ITEMS (SIDE * SIDE)
#define GROUP_M (SIDE * TILE_M)
#define GROUP_N (SIDE * TILE_V)
#define LOADERS (ITEMS / GROUP_N)
#define STAGED_ROWS (GROUP_M * STAGE_QUADS / ITEMS)
#define FOR_TILE(r, v) UNROLL for (int r = 0; r < TILE_M; ++r) UNROLL for (int v = 0; v < TILE_V; ++v)

__kernel void integer_convolution_local(CODE_PARAMS) {
    __local uint codes[GROUP_M][STAGE_QUADS + 1];
    __local uint weights[STAGE_QUADS][GROUP_N];
    __local int column_sums[LOADERS][GROUP_N];
    const int lane = get_local_id(0);
    const int slice = get_local_id(1);
    const int item = slice * SIDE + lane;
    const long first_column = GROUP_INDEX(0) * GROUP_N;
    const long first_row = GROUP_INDEX(1) * GROUP_M;
    const long batch = GROUP_INDEX(2);
    const long group = divide_index(first_column, patch.group_columns);
    const uint quads = patch.quads;

    long starts[STAGED_ROWS];
    UNROLL for (int i = 0; i < STAGED_ROWS; ++i) {
        const long row = SMALLER(first_row + (item + i * ITEMS) / STAGE_QUADS, extent.size[1] - 1);
        starts[i] = PATCH_START(batch * extent.size[1] + row) + group * patch.group_quads;
    }
    const long loaded = SMALLER(first_column + item % GROUP_N, extent.size[0] - 1);
    int column_sum = 0;
    int products[TILE_M][TILE_V];
    FOR_TILE(r, v) products[r][v] = 0;

    for (uint first = 0; first < quads; first += STAGE_QUADS) {
        // Past the end the last quad is read again, and meets weights of 0.
        const int place = place_of(&patch, SMALLER(first + item % STAGE_QUADS, quads - 1));
        UNROLL for (int i = 0; i < STAGED_ROWS; ++i) codes[(item + i * ITEMS) / STAGE_QUADS][item % STAGE_QUADS] =
            image[starts[i] + place];
        UNROLL for (int i = 0; i < STAGE_QUADS / LOADERS; ++i) {
            const uint q = item / GROUP_N + i * LOADERS;
            const uint stored = FILTER_QUAD(loaded, SMALLER(first + q, quads - 1));
            const uint quad = first + q < quads ? stored : 0;
            weights[q][item % GROUP_N] = quad;
            column_sum = dot_add(column_sum, ONES, quad);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        _Pragma("unroll 4") for (int q = 0; q < STAGE_QUADS; ++q) {
            FOR_TILE(r, v)
            products[r][v] = dot_add(products[r][v], codes[slice + r * SIDE][q], weights[q][lane + v * SIDE]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    column_sums[item / GROUP_N][item % GROUP_N] = column_sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint excess[TILE_V];
    UNROLL for (int v = 0; v < TILE_V; ++v) {
        uint sum = 0;
        UNROLL for (int loader = 0; loader < LOADERS; ++loader) sum += column_sums[loader][lane + v * SIDE];
        excess[v] = sum * IMAGE_ZERO;
    }
    SEEK_OUTPUT(batch, 2)
    FOR_TILE(r, v) {
        const long row = first_row + slice + r * SIDE;
        const long column = first_column + lane + v * SIDE;
        if (row < extent.size[1] && column < extent.size[0]) {
            WRITE_SUM(products[r][v], excess[v], SCALES_OF(column), group, row, column, false);
        }
    }
}
