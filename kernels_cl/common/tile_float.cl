// One step of a register tile in floats: the weights are decoded in registers and never stored.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the tile
// LEFT_SPACE      the address space of the rows, where they are staged

// A CPU sums runs of this many depths and then adds the runs, which bounds the rounding error. Its panels have the
// same depth, so a row has the same bits in a tile of any size.
#if VEC > 1 && !defined(FOR_GPU)
#define RUN_DEPTH 128
#endif
#include "common/matmul.cl"

#ifndef LEFT_SPACE
#define LEFT_SPACE __global
#endif

// A stream's step is a group or more, so that the compiler decodes its scales once.
#if defined(STREAMS_TILES) && SCALE_BYTES + FACTOR_BITS > 0
#define STEP_DEPTH 32
#define EIGHT_OF(k, i) (((k) & -32) | ((i) & 24))
#else
#define STEP_DEPTH 8
#define EIGHT_OF(k, i) (k)
#endif

typedef struct {
    LEFT_SPACE const float* row[TILE_M];
    long stride;
} Rows;

// Rows past the end repeat the last one.
INLINE Rows open_rows(LEFT_SPACE const float* left, const View* view, const Extent* extent, long batch, long first_row,
                      int depth) {
    Rows rows;
    left += offset_of(extent, view, batch, 2);
    FOR_TILE_ROWS(r) rows.row[r] = left + SMALLER(first_row + r, extent->size[1] - 1) * view->stride[1];
    rows.stride = view->stride[0];
    return rows;
}

INLINE void add_products(TALLY_PARAM vfloat sums[TILE_M][TILE_V], const Rows* rows, const Columns columns[TILE_V],
                         uint k, uint i) {
    FOR_TILE_VECTORS(v) {
        const vfloat weight = decode(columns[v], k, i);
        FOR_TILE_ROWS(r) MULTIPLY_ADD(sums[r][v], rows->row[r][(k + i) * rows->stride], weight);
    }
}

INLINE void add_step(TALLY_PARAM vfloat sums[TILE_M][TILE_V], const Rows* rows, const Columns columns[TILE_V], uint k,
                     uint depth) {
    if (k + STEP_DEPTH <= depth) {
        FOR_EACH_LINE(v) prefetch_columns(columns[v], k, STEP_DEPTH);
        NO_UNROLL for (uint done = 0; done < STEP_DEPTH; done += 8) {
            UNROLL for (uint i = 0; i < 8; ++i) add_products(TALLY sums, rows, columns, EIGHT_OF(k, done), i);
        }
    } else {
        NO_UNROLL for (uint i = 0; k + i < depth; ++i) add_products(TALLY sums, rows, columns, EIGHT_OF(k, i), i % 8);
    }
}
