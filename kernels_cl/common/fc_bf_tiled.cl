// A matmul in which each work-item owns a tile of registers, and needs no barrier or local memory.
// With VEC 1 and a tile of one it is the portable kernel.
//
// TILE            the file that does one step along K, in floats or in integers
// TILE_M, TILE_V  rows, and vectors of columns, in the tile
//
// A work-item takes `item_rows` rows, and reuses its weights from the cache for each tile of them.
#include TILE

__kernel void fc_bf_tiled(MATMUL_PARAMS, int item_rows) {
    const long column = (long)get_global_id(0) * OUTPUT_N;
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    CHOOSE_EXPERT(batch, right, depth)
    if (column >= extent.size[0]) return;

    Columns columns[TILE_V];
    FOR_TILE_VECTORS(v) columns[v] = OPEN_VECTOR(batch, column, v);
    SEEK_OUTPUT(batch, 2)

    for (long row = first_row; row < SMALLER(first_row + item_rows, extent.size[1]); row += TILE_M) {
        const Rows rows = open_rows(left, &left_view, &extent, batch, row, depth);
        SUM_TILE(sums, rows, columns)
        WRITE_TILE(sums, row, column)
    }
}
