// A convolution on a CPU: fc_bf_tiled_panel over patches. A group's columns start at a multiple of VEC.
//
// TILE_M, TILE_V  pixels, and vectors of output channels, in the register tile
// ITEM_ROWS       the most that `item_rows`, the pixels for one work-item, can be
// ITEM_TILES      tiles of columns for one work-item
#include "common/grouped_columns.cl"
#include "cpu/panel.cl"

__kernel void convolution_panel(GROUPED_PARAMS, int item_rows) {
    const long first_column = (long)get_global_id(0) * (ITEM_TILES * OUTPUT_N);
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);
    const int tile_count = SMALLER(ITEM_TILES, (extent.size[0] - first_column + OUTPUT_N - 1) / OUTPUT_N);
    const uint run_length = patch.size[0];

    __global const float* starts[ITEM_ROWS];
    NO_UNROLL for (int row = 0; row < item_rows; ++row) starts[row] = left + PATCH_START(batch, first_row + row);
    Columns columns[ITEM_TILES][TILE_V];
    NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
        FOR_TILE_VECTORS(v) columns[tile][v] = OPEN_FILTERS(batch, first_column + tile * OUTPUT_N + v * VEC);
    }

    vfloat panels[ITEM_TILES][PANEL_DEPTH][TILE_V];
    vfloat totals[ITEM_ROWS / TILE_M][ITEM_TILES][TILE_M][TILE_V];
    SEEK_OUTPUT(batch, 2)
    uint k = 0;
    do {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);

        const uint first_run = k / run_length;
        NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) fill_panel(panels[tile], columns[tile], k, length);
        for (int row = 0; row < row_count; row += TILE_M) {
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                const long column = first_column + tile * OUTPUT_N;
                PREFETCH_AFTER_PANEL(columns[tile], row, column)

                vfloat(*total)[TILE_V] = totals[depth > PANEL_DEPTH ? row / TILE_M : 0][tile];
                NO_UNROLL for (uint done = 0, run = first_run; done < length || run == first_run; ++run) {
                    const uint skipped = k + done - run * run_length;
                    const uint count = SMALLER(run_length - skipped, length - done);
                    const long run_start = RUN_START(run);
                    Rows rows;
                    rows.stride = 1;
                    FOR_TILE_ROWS(r) rows.row[r] = starts[row + r] + run_start;
                    add_panel(TALLY total, k + done == 0, &rows, panels[tile] + done, skipped, count, depth);
                    done += count;
                }

                if (k + length == depth) {
                    WRITE_TILE(total, first_row + row, column)
                }
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
