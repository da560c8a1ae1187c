// A convolution on a CPU: fc_bf_tiled_panel over patches. A group's columns start at a multiple of VEC.
//
// TILE_M, TILE_V  pixels, and vectors of output channels, in the register tile
// ITEM_ROWS       the most that `item_rows`, the pixels for one work-item, can be
// ITEM_TILES      tiles of columns for one work-item
// IS_ONE_RUN      whether all of a patch lies together, as that of a 1 x 1 window does
#include "common/grouped_columns.cl"
#include "cpu/panel.cl"

__kernel void convolution_panel(GROUPED_PARAMS, int item_rows) {
    const long items_across = (extent.size[0] + ITEM_TILES * OUTPUT_N - 1) / (ITEM_TILES * OUTPUT_N);
    const long items_down = (extent.size[1] + item_rows - 1) / item_rows;
    const long first_column = get_global_id(0) % items_across * (ITEM_TILES * OUTPUT_N);
    const long first_row = get_global_id(0) / items_across % items_down * item_rows;
    const long batch = get_global_id(0) / items_across / items_down;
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

        // The runs of a patch that this panel meets: where each starts in the patch, and ends in the panel.
        long run_starts[PANEL_DEPTH];
        uint run_ends[PANEL_DEPTH];
        int runs = 0;
        NO_UNROLL for (uint done = 0; done < length; ++runs) {
            const uint run = (k + done) / run_length;
            const uint skipped = k + done - run * run_length;
            run_starts[runs] = RUN_START(run) + skipped;
            run_ends[runs] = done = SMALLER(done + run_length - skipped, length);
        }
        NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
#ifdef ONE_PHASE
            NO_UNROLL for (uint done = 0; done < length; done += STEP_DEPTH) fill_panel(
                panels[tile] + done, columns[tile], offset_of(&patch, &filter_view, k + done, 0), STEP_DEPTH);
#else
            fill_panel(panels[tile], columns[tile], k, length);
#endif
        }
        for (int row = 0; row < row_count; row += TILE_M) {
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                const long column = first_column + tile * OUTPUT_N;
                PREFETCH_AFTER_PANEL(columns[tile], row, column)

                Rows rows = {.stride = 1};
                FOR_TILE_ROWS(r) rows.row[r] = starts[row + r];
                OPEN_SUMS(sums);
                if (IS_ONE_RUN) {
                    multiply_panel(TALLY sums, &rows, panels[tile], patch_view.offset + k, length);
                } else {
                    NO_UNROLL for (uint run = 0, done = 0; run < runs; done = run_ends[run++]) {
                        multiply_panel(TALLY sums, &rows, panels[tile] + done, run_starts[run], run_ends[run] - done);
                    }
                }

                vfloat(*total)[TILE_V] = totals[row / TILE_M][tile];
                if (k > 0) FOR_TILE(r, v) sums[r][v] = KEEL_ACCUMULATE(0, total[r][v], sums[r][v]);
                if (k + length == depth) {
                    WRITE_TILE(sums, first_row + row, column)
                } else {
                    FOR_TILE(r, v) total[r][v] = sums[r][v];
                }
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
