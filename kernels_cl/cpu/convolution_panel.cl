// A convolution on a CPU, as a matmul over patches. A group's columns start at a multiple of VEC.
//
// ITEM_ROWS    the most that `item_rows`, the pixels for one work-item, can be
// PANEL_DEPTH  the depths that all tiles of rows go through before the next, so that their filters stay in the cache
// IS_ONE_RUN   whether all of a patch lies together, as that of a 1 x 1 window does
//
// The other parameters are those of cpu/pixel_tile.cl.
#include "common/grouped_columns.cl"
#include "cpu/pixel_tile.cl"

#ifdef ONE_PHASE
#define FILTER_DEPTH(k) offset_of(&patch, &filter_view, k, 0)
#else
#define FILTER_DEPTH(k) (k)
#endif

INLINE bool is_whole_tile(int rows) {
    return rows >= TILE_M && tile_height(rows, TILE_V) == TILE_M;
}

__kernel void convolution_panel(GROUPED_PARAMS, int item_rows, int item_columns) {
    const long items_across = (extent.size[0] + item_columns - 1) / item_columns;
    const long items_down = (extent.size[1] + item_rows - 1) / item_rows;
    const long first_column = get_global_id(0) % items_across * item_columns;
    const long first_row = get_global_id(0) / items_across % items_down * item_rows;
    const long batch = get_global_id(0) / items_across / items_down;
    const long end_column = SMALLER(first_column + item_columns, extent.size[0]);
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);

    // A line of pixels at a time, which saves dividing for each. Rows past the end repeat the first.
    __global const float* starts[ITEM_ROWS + TILE_M];
    NO_UNROLL for (int row = 0; row < row_count;) {
        const long pixel = batch * extent.size[1] + first_row + row;
        const int end = SMALLER(row + pixels.size[0] - pixel % pixels.size[0], row_count);
        long at = offset_of(&pixels, &left_view, pixel, 0);
        NO_UNROLL for (; row < end; ++row, at += left_view.stride[0]) starts[row] = left + at;
    }
    FOR_TILE_ROWS(r) starts[row_count + r] = starts[0];

    TileRow totals[ITEM_ROWS + TILE_M];
    SEEK_OUTPUT(batch, 2)
    for (long column = first_column, width; column < end_column; column += width * VEC) {
        width = tile_width(end_column - column);
        Columns columns[TILE_V];
        FOR_TILE_VECTORS(v) columns[v] = OPEN_FILTERS(batch, column + v * VEC);
        Lookahead ahead = {right, 0};
#if defined(PACKED_COLUMNS) && !defined(ONE_PHASE)
        // The next columns' filters follow these.
        const long bytes = OUTPUT_N / PACKED_COLUMNS * right_layout.tile_bytes;
        ahead.next = columns[0].codes + bytes;
        ahead.step = bytes * TILE_M / (LARGER(depth, 1L) * row_count) + 1;
#endif
        uint k = 0;
        do {
            const uint length = SMALLER(PANEL_DEPTH, depth - k);
#if IS_ONE_RUN
            const Run run = {patch_view.offset + k, (IN_PLACE ? FILTER_DEPTH(k) : 0) * (long)FILTER_STEP, length};
            TileOperands tile = {.runs = &run, .run_count = 1};
#else
            Run runs[PANEL_DEPTH];
            TileOperands tile = {.runs = runs};
            NO_UNROLL for (uint done = 0; done < length; done += runs[tile.run_count++].length) {
                const uint run = (k + done) / (uint)patch.size[0];
                const uint skipped = k + done - run * patch.size[0];
                runs[tile.run_count].in_pixels = RUN_START(run) + skipped;
                runs[tile.run_count].in_filters = (IN_PLACE ? FILTER_DEPTH(k + done) : done) * (long)FILTER_STEP;
                runs[tile.run_count].length = SMALLER(patch.size[0] - skipped, length - done);
            }
#endif
#if IN_PLACE
            FOR_TILE_VECTORS(v) tile.filters[v] = CODES_AT(float, columns[v], 0);
#else
            Panel panel;
            NO_UNROLL for (uint done = 0; done < length; done += STEP_DEPTH)
                fill_panel(panel + done, columns, FILTER_DEPTH(k + done), SMALLER(STEP_DEPTH, length - done));
            FOR_TILE_VECTORS(v) tile.filters[v] = (const float*)&panel[0][v];
#endif
            const bool is_last = k + length == depth;
            const bool is_dense = OUTPUT_IS_DENSE && column + width * VEC <= end_column;
            long row = 0;
            // Most tiles are whole, and are written from their registers. Each asks for what the next columns write.
            for (; is_last && is_dense && width == TILE_V && is_whole_tile(row_count - row); row += TILE_M) {
                FOR_TILE_ROWS(r) tile.pixels[r] = starts[row + r];
                TileRow sums[TILE_M];
                multiply_shape(TALLY sums, totals + row, k == 0, &tile, &ahead, TILE_M, TILE_V);
                FOR_TILE_ROWS(r) {
                    FOR_TILE_VECTORS(v) WRITE_DENSE(sums[r][v], first_row + row + r, column + v * VEC);
                    FOR_EACH_LINE(v) PREFETCH_PLACE(first_row + row + r, column + OUTPUT_N + v * VEC)
                }
            }
            for (int height; row < row_count; row += height) {
                height = tile_height(row_count - row, width);
                FOR_TILE_ROWS(r) tile.pixels[r] = starts[row + r];
                TileRow* results = totals + (depth > PANEL_DEPTH ? row : 0);
                multiply_tile(TALLY results, k == 0, &tile, &ahead, height, width);
                const int rows = is_last ? SMALLER(height, row_count - row) : 0;
                NO_UNROLL for (long v = 0; v < width; ++v) {
                    if (is_dense) {
                        NO_UNROLL for (long r = 0; r < rows; ++r)
                            WRITE_DENSE(results[r][v], first_row + row + r, column + v * VEC);
                    } else {
                        NO_UNROLL for (long r = 0; r < rows; ++r)
                            WRITE_OUTPUT(results[r][v], first_row + row + r, column + v * VEC);
                    }
                }
            }
            k += PANEL_DEPTH;
        } while (k < depth);
    }
}
