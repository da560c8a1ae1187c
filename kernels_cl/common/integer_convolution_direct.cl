// An integer convolution with no staging: a register tile for each work-item, whose columns lie in one group.
//
// TILE_M, TILE_V  pixels and output channels in the tile
#include "common/code_filters.cl"

#define FOR_ROWS(r) UNROLL for (int r = 0; r < TILE_M; ++r)
#define FOR_COLUMNS(v) UNROLL for (int v = 0; v < TILE_V; ++v)

__kernel void integer_convolution_direct(CODE_PARAMS) {
    const long first_column = (long)get_global_id(0) * TILE_V;
    const long first_row = (long)get_global_id(1) * TILE_M;
    const long batch = get_global_id(2);
    if (first_column >= extent.size[0]) return;
    const long group = divide_index(first_column, patch.group_columns);

    long starts[TILE_M];
    int products[TILE_M][TILE_V];
    int column_sums[TILE_V];
    FOR_ROWS(r) {
        starts[r] = PATCH_START(batch * extent.size[1] + SMALLER(first_row + r, extent.size[1] - 1)) +
                    group * patch.group_quads;
        FOR_COLUMNS(v) products[r][v] = 0;
    }
    FOR_COLUMNS(v) column_sums[v] = 0;

    for (uint quad = 0; quad < (uint)patch.quads;) {
        const int run_start = place_of(&patch, quad);
        for (int i = 0; i < (int)patch.run; ++i, ++quad) {
            uint codes[TILE_M];
            FOR_ROWS(r) codes[r] = image[starts[r] + run_start + i];
            FOR_COLUMNS(v) {
                // A packed tile is whole, and a view has tiles of one column.
                const uint weights = FILTER_QUAD(first_column + v, quad);
                column_sums[v] = dot_add(column_sums[v], ONES, weights);
                FOR_ROWS(r) products[r][v] = dot_add(products[r][v], codes[r], weights);
            }
        }
    }

    SEEK_OUTPUT(batch, 2)
    FOR_ROWS(r) FOR_COLUMNS(v) {
        const long column = first_column + v;
        if (first_row + r < extent.size[1] && column < extent.size[0]) {
            WRITE_SUM(products[r][v], (uint)column_sums[v] * IMAGE_ZERO, SCALES_OF(column), group, first_row + r,
                      column, false);
        }
    }
}
