// What all matmul kernels share: their parameters, and the decoder that reads the right operand.
//
// DECODER  the file that gives `Columns`, `RightLayout`, `open_columns` and `decode`
// LEFT_T   float, or uint where the left operand is records of quantised activations
//
// extent.size[0] is N and extent.size[1] is M. The axes after those are the batch, which is axis 2 of the launch.
#include "include/output.cl"
#include DECODER

#define MATMUL_PARAMS                                                                           \
    __global const LEFT_T *restrict left, View left_view, __global const uchar *restrict right, \
        RightLayout right_layout, int depth, OUTPUT_PARAMS

// Columns past the end repeat the last vector, so that no loop needs a guard.
#define OPEN_COLUMNS(batch, column) \
    open_columns(right, &right_layout, &extent, batch, SMALLER(column, (extent.size[0] - 1) / VEC * VEC))

#define FOR_TILE_ROWS(r) UNROLL for (int r = 0; r < TILE_M; ++r)
#define FOR_TILE_VECTORS(v) UNROLL for (int v = 0; v < TILE_V; ++v)
// One vector of each 16 columns, since those share their cache lines.
#define FOR_EACH_LINE(v) UNROLL for (int v = 0; v < TILE_V; v += 16 / VEC)
#define FOR_TILE(r, v) FOR_TILE_ROWS(r) FOR_TILE_VECTORS(v)

// Writes a register tile, as far as the output goes. Most tiles are whole and dense, and need no guards.
// The loops take a variable index, which would keep `sums` out of the registers, so they work on a copy.
#define WRITE_TILE(sums, row, column)                                                           \
    vfloat results[TILE_M][TILE_V];                                                             \
    FOR_TILE(r, v) results[r][v] = sums[r][v];                                                  \
    const int tile_rows = SMALLER(TILE_M, extent.size[1] - (row));                              \
    if (VEC > 1 && OUTPUT_IS_DENSE && (column) + TILE_V * VEC <= extent.size[0]) {              \
        NO_UNROLL for (int r = 0; r < tile_rows; ++r) FOR_TILE_VECTORS(v)                       \
            WRITE_DENSE(results[r][v], (row) + r, (column) + v * VEC);                          \
    } else {                                                                                    \
        NO_UNROLL for (int r = 0; r < tile_rows; ++r) {                                         \
            NO_UNROLL for (int v = 0; v < TILE_V && (column) + v * VEC < extent.size[0]; ++v) { \
                WRITE_OUTPUT(results[r][v], (row) + r, (column) + v * VEC);                     \
            }                                                                                   \
        }                                                                                       \
    }

// Sums one register tile over all of K, and writes it.
#define MAKE_TILE(rows, columns, row, column)                                                        \
    vfloat sums[TILE_M][TILE_V];                                                                     \
    FOR_TILE(r, v) sums[r][v] = 0;                                                                   \
    NO_UNROLL for (uint k = 0; k < depth; k += STEP_DEPTH) add_step(sums, &rows, columns, k, depth); \
    WRITE_TILE(sums, row, column)

#define MULTIPLY_ADD(sum, x, weight) sum = KEEL_ACCUMULATE(0, (x) * (weight) + sum)
