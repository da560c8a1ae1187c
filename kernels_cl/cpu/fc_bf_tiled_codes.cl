// An integer matmul of many rows on a CPU. A work-item decodes a panel of codes into its private memory, and runs all
// its tiles of rows over that. It takes the same depths of each of its tiles of columns in turn, so that slice of the
// rows stays in the second cache.
//
// TILE_M, TILE_V         rows, and vectors of columns, in the register tile
// ITEM_ROWS, ITEM_TILES  the most that `item_rows` and `item_tiles`, a work-item's rows and tiles of columns, can be
#include "cpu/integer_panel.cl"

// Scales and the like are too short a stream for the hardware to notice.
INLINE void prefetch_groups(Columns columns, const RightLayout* layout) {
#if CAN_PREFETCH
    NO_UNROLL for (long at = layout->scales_offset; at < layout->tile_bytes; at += 64)
        __builtin_prefetch(columns.codes + at, 0, 2);
#endif
}

__kernel void fc_bf_tiled_codes(MATMUL_PARAMS, int item_tiles, int item_rows) {
    const long first_column = (long)get_global_id(0) * item_tiles * OUTPUT_N;
    const long end_column = SMALLER(first_column + item_tiles * OUTPUT_N, extent.size[0]);
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    CHOOSE_EXPERT(batch, right, depth)
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);

    Panel panel;
    vfloat totals[ITEM_TILES * ITEM_ROWS][TILE_V];
    SEEK_OUTPUT(batch, 2)
    uint k = 0;
    do {
        const uint length = SMALLER(PANEL_DEPTH, depth - k);
        const bool is_last = k + length == depth;
        vfloat(*total)[TILE_V] = totals;
        NO_UNROLL for (long column = first_column; column < end_column; column += OUTPUT_N) {
            Columns columns[TILE_V];
            FOR_TILE_VECTORS(v) columns[v] = OPEN_VECTOR(batch, column, v);
            fill_panel(panel, columns, k, length);

            // After its last panel, a core's next work-item most often has the next columns.
            const bool ends_slice = column + OUTPUT_N >= end_column;
            const uint next_k = !ends_slice ? k : is_last ? 0 : k + length;
            __global const uchar* next_codes[TILE_V];
            FOR_EACH_LINE(v) {
                const Columns next = OPEN_VECTOR(batch, ends_slice && !is_last ? first_column : column + OUTPUT_N, v);
                if (next_k == 0) prefetch_groups(next, &right_layout);
                next_codes[v] = CODES_AT(uchar, next, next_k);
            }

            Rows rows = open_rows(left, &left_view, &extent, batch, first_row, depth) + k / BLOCK * BLOCK_WORDS;
            NO_UNROLL for (int row = 0; row < row_count; row += TILE_M) {
                if (k == 0) FOR_TILE(r, v) total[r][v] = 0;
                add_panel(TALLY total, rows, plane_words(depth), panel, length, next_codes, row == 0);
                if (is_last) {
                    WRITE_TILE(total, first_row + row, column)
                }
                rows += PLANES * plane_words(depth);
                // With one panel, no total is kept.
                if (depth > PANEL_DEPTH) total += TILE_M;
            }
        }
        k += PANEL_DEPTH;
    } while (k < depth);
}
