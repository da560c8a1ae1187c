// An integer convolution on a CPU. A work-item takes `item_rows` pixels through `item_tiles` tiles of columns, each of
// which lies in one group.
//
// ITEM_ROWS     the most that `item_rows` can be
// STRIDE_OF_V   for the output's view V and each operand's, its stride along the columns: a constant where it is 0 or 1
#include "cpu/code_panel.cl"

#undef STRIDE
#define STRIDE(view, dense) PASTE(STRIDE_OF_, view)

#define TILE_N (TILE_V * VEC)

INLINE void find_places(const Patch* patch, uint first, int length, int shift, int* places) {
    for (int i = 0; i < length;) {
        int place = shift + place_of(patch, first + i);
        const int run_end = i + patch->run - (first + i) % (uint)patch->run;
        for (const int end = SMALLER(run_end, length); i < end; ++i) places[i] = place++;
    }
}

__kernel void integer_convolution_panel(CODE_PARAMS, int item_rows, int item_tiles) {
    const long first_column = (long)get_global_id(0) * item_tiles * TILE_N;
    const long end_column = SMALLER(first_column + item_tiles * TILE_N, extent.size[0]);
    const long first_row = (long)get_global_id(1) * item_rows;
    const long batch = get_global_id(2);
    const int row_count = SMALLER(item_rows, extent.size[1] - first_row);
    const uint quads = patch.quads;

    __global const uint* starts[ITEM_ROWS];
    for (int row = 0; row < row_count;) {
        const long pixel = batch * extent.size[1] + first_row + row;
        __global const uint* start = image + PATCH_START(pixel);
        const int line_end = SMALLER(row + pixels.size[0] - pixel % pixels.size[0], row_count);
        for (; row < line_end; ++row, start += pixel_view.stride[0]) starts[row] = start;
    }

    Panel panel;
    int places[PANEL_QUADS];
    vint totals[ITEM_ROWS][TILE_V];
    SEEK_OUTPUT(batch, 2)
    NO_UNROLL for (long column = first_column; column < end_column; column += TILE_N) {
        const long group = column / patch.group_columns;
        Columns columns;
        vint column_sums[TILE_V];
        FOR_VECTORS(v) {
            const long own = SMALLER(column + v * VEC, (extent.size[0] - 1) / VEC * VEC);
            columns.quads[v] = (__global const vuint*)QUADS_OF(own);
            columns.flips[v] = as_vuint(LANE_INDICES < lanes_before(extent.size[0], own)) & TOP_BITS;
            column_sums[v] = 0;
        }

        NO_UNROLL for (uint first = 0; first < quads; first += PANEL_QUADS) {
            const int length = SMALLER(PANEL_QUADS, quads - first);
            find_places(&patch, first, length, group * patch.group_quads, places);
            fill_panel(&panel, &columns, first, length, places, column_sums);

            // What follows these weights is the next panel, or the next tile. Each tile of rows asks for a share of it.
            __global const uint* ahead =
                (__global const uint*)columns.quads[TILE_V - 1] + (first + length) * PACKED_COLUMNS;
            const int share = length * TILE_M / row_count + 1;
            int row = 0;
            NO_UNROLL for (; row + TILE_M <= row_count; row += TILE_M) {
#if CAN_PREFETCH
                NO_UNROLL for (int line = 0; line < share; ++line, ahead += PACKED_COLUMNS)
                    __builtin_prefetch(ahead, 0, 2);
#endif
                add_panel(totals + row, first == 0, starts + row, TILE_M, &panel);
            }
            NO_UNROLL for (; row < row_count; ++row) add_panel(totals + row, first == 0, starts + row, 1, &panel);
        }

        NO_UNROLL for (int v = 0; v < TILE_V && column + v * VEC < end_column; ++v) {
            const long own = column + v * VEC;
            const vuint excess = as_vuint(column_sums[v]) * (uint)IMAGE_ZERO;
            const vfloat scales = SCALES_OF(own);
            if (own + VEC <= end_column) {
                NO_UNROLL for (int row = 0; row < row_count; ++row)
                    WRITE_SUM(totals[row][v], excess, scales, group, first_row + row, own, true);
            } else {
                NO_UNROLL for (int row = 0; row < row_count; ++row)
                    WRITE_SUM(totals[row][v], excess, scales, group, first_row + row, own, false);
            }
        }
    }
}
