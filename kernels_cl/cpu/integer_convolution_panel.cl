// An integer convolution on a CPU. Each ticket takes `item_rows` pixels through `item_tiles` tiles of columns, which
// lie in one group.
//
// ITEM_ROWS, ITEM_TILES  the most that those two can be
// STRIDE_OF_V            for the output's view V and each operand's, its stride along the columns: a constant where it
//                        is 0 or 1
#include "cpu/code_panel.cl"
#include "cpu/tickets.cl"

#undef STRIDE
#define STRIDE(view, dense) PASTE(STRIDE_OF_, view)

#define TILE_N (TILE_V * VEC)

// Finds what the quads from `start` on meet in the image, which is the same for each tile of columns.
INLINE void open_panel(Panel* panel, const Patch* patch, uint start, __global const uint* const* starts,
                       int row_count) {
    const int length = panel->length = SMALLER(PANEL_QUADS, patch->quads - start);
    for (int first = 0, end; first < length; first = end) {
        const int place = place_of(patch, start + first);
        end = SMALLER(first + patch->run - (start + first) % (uint)patch->run, length);
        for (int i = first; i < end; ++i) panel->places[i] = place + i - first;
        find_largest(panel, first, end, starts, row_count);
    }
}

// Each tile of rows asks for its share of the weights of the next panel.
INLINE void multiply_rows(vint (*totals)[TILE_V], __global const uint* const* starts, int row_count, const Panel* panel,
                          __global const uint* ahead) {
    const int share = panel->length * TILE_M / row_count + 1;
    int row = 0;
    NO_UNROLL for (; row + TILE_M <= row_count; row += TILE_M) {
#if CAN_PREFETCH
        NO_UNROLL for (int line = 0; line < share; ++line, ahead += PACKED_COLUMNS) __builtin_prefetch(ahead, 0, 2);
#endif
        add_panel(totals + row, starts + row, TILE_M, panel);
    }
    NO_UNROLL for (; row < row_count; ++row) add_panel(totals + row, starts + row, 1, panel);
}

__kernel void integer_convolution_panel(CODE_PARAMS, int item_rows, int item_tiles, TICKET_PARAMS) {
    const int row_shares = (extent.size[1] + item_rows - 1) / item_rows;
    const int column_shares = (extent.size[0] + item_tiles * TILE_N - 1) / (item_tiles * TILE_N);
    const uint zero = IMAGE_ZERO;
    __global const uint* starts[ITEM_ROWS];
    Panel panel;
    vint totals[ITEM_TILES][ITEM_ROWS][TILE_V];
    vint column_sums[ITEM_TILES][TILE_V];

    for (int ticket = DRAW_TICKET; ticket < tickets; ticket = DRAW_TICKET) {
        const long first_column = (long)(ticket % column_shares) * item_tiles * TILE_N;
        const long first_row = (long)(ticket / column_shares % row_shares) * item_rows;
        const long batch = ticket / column_shares / row_shares;
        const long group = first_column / patch.group_columns;
        const int row_count = SMALLER(item_rows, extent.size[1] - first_row);
        const int tile_count = SMALLER(item_tiles, (extent.size[0] - first_column + TILE_N - 1) / TILE_N);

        for (int row = 0; row < row_count;) {
            const long pixel = batch * extent.size[1] + first_row + row;
            __global const uint* start = image + PATCH_START(pixel) + group * patch.group_quads;
            const int line_end = SMALLER(row + pixels.size[0] - pixel % pixels.size[0], row_count);
            for (; row < line_end; ++row, start += pixel_view.stride[0]) starts[row] = start;
        }

        SEEK_OUTPUT(batch, 2)
        NO_UNROLL for (uint start = 0; start < patch.quads; start += PANEL_QUADS) {
            open_panel(&panel, &patch, start, starts, row_count);
            const bool is_last = start + panel.length == patch.quads;
            NO_UNROLL for (int tile = 0; tile < tile_count; ++tile) {
                const long column = first_column + tile * TILE_N;
                // With one panel, each tile is done before the next begins, and they share a place in the cache.
                vint(*sums)[TILE_V] = totals[patch.quads > PANEL_QUADS ? tile : 0];
                Columns columns;
                FOR_VECTORS(v) {
                    const long own = SMALLER(column + v * VEC, (extent.size[0] - 1) / VEC * VEC);
                    columns.quads[v] = (__global const vuint*)QUADS_OF(own);
                    columns.flips[v] = as_vuint(LANE_INDICES < lanes_before(extent.size[0], own)) & TOP_BITS;
                    if (start == 0) column_sums[tile][v] = 0;
                }
                for (int row = 0; start == 0 && row < row_count; ++row) FOR_VECTORS(v) sums[row][v] = 0;
                fill_panel(&panel, &columns, start, zero != 0, column_sums[tile]);
                const bool goes_deeper = tile + 1 == tile_count && !is_last;
                const long next_column = goes_deeper ? first_column : column + TILE_N;
                const long next_start = tile + 1 < tile_count ? start : goes_deeper ? start + PANEL_QUADS : 0;
                multiply_rows(sums, starts, row_count, &panel, QUADS_OF(next_column) + next_start * PACKED_COLUMNS);

                if (!is_last) continue;
                if (column + TILE_N <= extent.size[0]) {
                    vuint excess[TILE_V];
                    vfloat scales[TILE_V];
                    FOR_VECTORS(v) {
                        excess[v] = as_vuint(column_sums[tile][v]) * zero;
                        scales[v] = SCALES_OF(column + v * VEC);
                    }
                    NO_UNROLL for (int row = 0; row < row_count; ++row) FOR_VECTORS(v)
                        WRITE_SUM(sums[row][v], excess[v], scales[v], group, first_row + row, column + v * VEC, true);
                    continue;
                }
                NO_UNROLL for (int v = 0; column + v * VEC < extent.size[0]; ++v) {
                    const long own = column + v * VEC;
                    const vuint excess = as_vuint(column_sums[tile][v]) * zero;
                    NO_UNROLL for (int row = 0; row < row_count; ++row)
                        WRITE_SUM(sums[row][v], excess, SCALES_OF(own), group, first_row + row, own, false);
                }
            }
        }
    }
}
