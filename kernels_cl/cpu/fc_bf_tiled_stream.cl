// A matmul of one row or a few on a CPU, in one launch of one work-item for each core. Each stages the rows in its
// private memory, and then streams weights past them.
//
// TILE            the file that does one step along K, in floats or in integers
// TILE_M, TILE_V  rows, and vectors of columns, in the tile
//
// Memory is fastest where a core reads a few long streams. So a register tile has its strips of columns far apart, each
// in its own part of the matrix, and the next tile has their neighbours.
#define STREAMS_TILES
#include TILE
#include "common/staging.cl"
#include "cpu/tickets.cl"

#define STRIP_V SMALLER(PACKED_COLUMNS / VEC, OUTPUT_V)
#define STRIP_N (STRIP_V * VEC)
#define FOR_EACH_STRIP(v) UNROLL for (int v = 0; v < TILE_V; v += STRIP_V)
#define COLUMN_OF(tile, v) ((long)((v) % OUTPUT_V / STRIP_V * tiles + (tile)) * STRIP_N + (v) % STRIP_V * VEC)
#define OPEN_STRIP(tile, v)                            \
    open_columns(right, &right_layout, &extent, batch, \
                 (SMALLER(COLUMN_OF(tile, v), extent.size[0] - 1) + (v) / OUTPUT_V * extent.size[0]) & -STRIP_N)

// The work-items draw spans of tiles, so a core that starts late takes fewer. Each round of `shares` spans takes half
// of the tiles that are left, and the last round all. So streams are long, and the cores still end together.
INLINE int first_tile(uint span, uint tiles, uint shares, uint rounds) {
    const uint round = span / shares;
    if (round == rounds) return tiles;
    const uint before = tiles >> round, after = round + 1 < rounds ? before / 2 : 0;
    return tiles - before + (ulong)(before - after) * (span % shares) / shares;
}
#define FIRST_TILE(span) first_tile(span, tiles, shares, rounds)

__kernel void fc_bf_tiled_stream(MATMUL_PARAMS, STAGING_PARAMS, int tiles, int shares, int rounds, TICKET_PARAMS) {
    const int spans = shares * rounds;
    const int row_tiles = (extent.size[1] + TILE_M - 1) / TILE_M;
    LEFT_T staged[STAGED_LENGTH];
    const Rows rows = STAGED_ROWS(staged);
    int staged_tile = -1;
    __global const uchar* const all_experts = right;
    const int full_depth = depth;
    const Pace pace = pace_of(&right_layout);

    for (int ticket = DRAW_TICKET; ticket < tickets;) {
        const long batch = ticket / spans / row_tiles;
        const long row = ticket / spans % row_tiles * TILE_M;
        int tile = FIRST_TILE(ticket % spans);
        const int end = FIRST_TILE(ticket % spans + 1);
        CHOOSE_EXPERT(batch, all_experts, full_depth)
        Columns coming[TILE_V];
        FOR_EACH_STRIP(v) coming[v] = OPEN_STRIP(tile, v);
        if (staged_tile != ticket / spans) {
            staged_tile = ticket / spans;
            FOR_EACH_STRIP(v) prefetch_tile(coming[v], &right_layout);
            STAGE_ROWS(staged, batch, row)
        }

        SEEK_OUTPUT(batch, 2)
        NO_UNROLL for (; tile < end; ++tile) {
            if (tile + 1 == end) ticket = DRAW_TICKET;
            const int next = tile + 1 < end ? tile + 1 : FIRST_TILE(ticket % spans);
            Columns columns[TILE_V];
            FOR_EACH_STRIP(v) {
                columns[v] = coming[v];
                coming[v] = OPEN_STRIP(next, v);
                columns[v].next_codes = coming[v].codes;
                columns[v].pace = pace;
                UNROLL for (int i = 1; i < STRIP_V; ++i) columns[v + i] = later_columns(columns[v], i * VEC);
            }
            SUM_TILE(sums, rows, columns)

            // The loops take a variable index, which would keep `sums` out of the registers.
            vfloat results[TILE_M][TILE_V];
            FOR_TILE(r, v) results[r][v] = sums[r][v];
            const bool is_dense = OUTPUT_IS_DENSE && COLUMN_OF(tile, OUTPUT_V - 1) + VEC <= extent.size[0];
            NO_UNROLL for (int r = 0; r < TILE_M && row + r < extent.size[1]; ++r) {
                NO_UNROLL for (uint v = 0; v < OUTPUT_V; ++v) {
                    if (is_dense) {
                        WRITE_RESULTS(WRITE_DENSE, results[r], v, row + r, COLUMN_OF(tile, v))
                    } else if (COLUMN_OF(tile, v) < extent.size[0]) {
                        WRITE_RESULTS(WRITE_OUTPUT, results[r], v, row + r, COLUMN_OF(tile, v))
                    }
                }
            }
        }
    }
}
