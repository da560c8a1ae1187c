// A matmul of many rows on a CPU. Each work-item decodes a panel of the right operand into its private memory
// once, and runs all its tiles of rows over that.
//
// PANEL           the file that fills a panel and multiplies by it, in floats or in integers
// TILE_M, TILE_V  rows, and vectors of columns, in the register tile
// ITEM_ROWS       the most that `item_rows`, the rows for one work-item, can be
// ITEM_TILES      tiles of columns for one work-item, which share each slice of the rows while it is in the cache
#include PANEL

__kernel void fc_bf_tiled_panel(MATMUL_PARAMS, int item_rows) {
    const long first_column = (long)get_global_id(0) * (ITEM_TILES * OUTPUT_N);
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    CHOOSE_EXPERT(batch, right, depth)
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);
    const int tile_count = SMALLER(ITEM_TILES, (extent.size[0] - first_column + OUTPUT_N - 1) / OUTPUT_N);

    Columns columns[ITEM_TILES][TILE_V];
    NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
        FOR_TILE_VECTORS(v) columns[tile][v] = OPEN_VECTOR(batch, first_column + tile * OUTPUT_N, v);
    }

    Panel panels[ITEM_TILES];
    vfloat totals[ITEM_ROWS / TILE_M][ITEM_TILES][TILE_M][TILE_V];
    SEEK_OUTPUT(batch, 2)
    uint k = 0;
    do {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) fill_panel(panels[tile], columns[tile], k, length);
        for (int row = 0; row < row_count; row += TILE_M) {
            const Rows rows = open_rows(left, &left_view, &extent, batch, first_row + row, depth);
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                const long column = first_column + tile * OUTPUT_N;
                PREFETCH_AFTER_PANEL(columns[tile], row, column)
                vfloat(*total)[TILE_V] = totals[depth > PANEL_DEPTH ? row / TILE_M : 0][tile];
                add_panel(TALLY total, k == 0, &rows, panels[tile], k, length, depth);
                if (k + length == depth) {
                    WRITE_TILE(total, first_row + row, column)
                }
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
