// An integer matmul of many rows on a CPU. A work-item takes one tile of columns. It decodes a panel of their codes
// into its private memory once, and runs all its tiles of rows over that.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the register tile
// ITEM_ROWS       the most that `item_rows`, the rows for one work-item, can be
#include "cpu/integer_panel.cl"
#include "cpu/prefetch.cl"

// Scales and the like are too short a stream for the hardware to notice.
INLINE void prefetch_groups(Columns columns, const RightLayout* layout) {
#if CAN_PREFETCH
    NO_UNROLL for (long at = layout->scales_offset; at < layout->tile_bytes; at += 64)
        __builtin_prefetch(columns.codes + at, 0, 2);
#endif
}

__kernel void fc_bf_tiled_codes(MATMUL_PARAMS, int item_rows) {
    const long column = (long)get_global_id(0) * OUTPUT_N;
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    CHOOSE_EXPERT(batch, right, depth)
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);

    // A core's next work-item most often has the next columns.
    Columns columns[TILE_V], coming[TILE_V];
    FOR_TILE_VECTORS(v) columns[v] = OPEN_VECTOR(batch, column, v);
    FOR_EACH_LINE(v) {
        coming[v] = OPEN_VECTOR(batch, column + OUTPUT_N, v);
        prefetch_groups(coming[v], &right_layout);
    }

    Panel panel;
    vfloat totals[ITEM_ROWS / TILE_M][TILE_M][TILE_V];
    SEEK_OUTPUT(batch, 2)
    uint k = 0;
    do {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        const bool is_last = k + length == depth;
        fill_panel(panel, columns, k, length);
        __global const uchar* next_codes[TILE_V];
        FOR_EACH_LINE(v) next_codes[v] = is_last ? coming[v].codes : CODES_AT(uchar, columns[v], k + length);

        Rows rows = open_rows(left, &left_view, &extent, batch, first_row, depth) + k / BLOCK * BLOCK_WORDS;
        NO_UNROLL for (int row = 0; row < row_count; row += TILE_M, rows += PLANES * plane_words(depth)) {
            vfloat(*total)[TILE_V] = totals[depth > PANEL_DEPTH ? row / TILE_M : 0];
            if (k == 0) FOR_TILE(r, v) total[r][v] = 0;
            if (is_last) PREFETCH_TILE(first_row + row, column)
            add_panel(TALLY total, rows, plane_words(depth), panel, length, next_codes, row == 0);
            if (is_last) {
                WRITE_TILE(total, first_row + row, column)
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
