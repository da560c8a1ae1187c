// An integer matmul of one row or a few on a CPU, in one launch of one work-item for each core. Each quantises the rows
// into its private memory, which costs less than a launch would, and then streams weights past them.
// The work-items draw spans of columns from a counter, so a core that starts late takes fewer.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the tile
// MOST_DEPTH      the largest K that the private records have room for
#include "include/tickets.cl"
#include "include/tile_integer.cl"
#include "include/write_records.cl"

#define TILE_N (TILE_V * VEC)

__kernel void fc_bf_tiled_stream(MATMUL_PARAMS, int source_depth, int span, TICKET_PARAMS) {
    const int spans = (extent.size[0] + span - 1) / span;
    const int row_tiles = (extent.size[1] + TILE_M - 1) / TILE_M;
    uint records[MOST_DEPTH / BLOCK * BLOCK_WORDS];
    const Rows rows = records;
    int quantised_tile = -1;

    for (int ticket = DRAW_TICKET, next; ticket < tickets; ticket = next) {
        next = DRAW_TICKET;
        const long batch = ticket / spans / row_tiles;
        const long row = ticket / spans % row_tiles * TILE_M;
        if (quantised_tile != ticket / spans) {
            quantised_tile = ticket / spans;
            __global const STORED(INPUT_TYPE)* input =
                (__global const STORED(INPUT_TYPE)*)left + offset_of(&extent, &left_view, batch, 2);
            NO_UNROLL for (int r = 0; r < TILE_M; ++r) {
                write_records(input + SMALLER(row + r, extent.size[1] - 1) * left_view.stride[1], left_view.stride[0],
                              source_depth, depth, 0, depth, records + r * RECORD_WORDS);
            }
        }

        SEEK_OUTPUT(batch, 2)
        const long first = (long)(ticket % spans) * span;
        const long end = SMALLER(first + span, extent.size[0]);
        for (long column = first; column < end; column += TILE_N) {
            const long coming = column + TILE_N < end ? column + TILE_N : (long)(next % spans) * span;
            FOR_EACH_LINE(v) prefetch_tile(OPEN_COLUMNS(batch, coming + v * VEC), &right_layout);
            Columns columns[TILE_V];
            FOR_TILE_VECTORS(v) columns[v] = OPEN_COLUMNS(batch, column + v * VEC);
            MAKE_TILE(rows, columns, row, column)
        }
    }
}
