// What all matmul kernels share: their parameters, and the decoder that reads the right operand.
//
// DECODER  the file that gives `Columns`, `RightLayout`, `open_columns` and `decode`
// LEFT_T   float, or uint where the left operand is records of quantised activations
//
// extent.size[0] is N and extent.size[1] is M. The axes after those are the batch, which is axis 2 of the launch.
#include "include/output.cl"
#include DECODER

#define MATMUL_PARAMS \
    __global const LEFT_T* restrict left, View left_view, __global const uchar* restrict right, RightLayout right_layout, \
        int depth, OUTPUT_PARAMS

// Columns past the end repeat the last vector, so that no loop needs a guard.
#define OPEN_COLUMNS(batch, column) \
    open_columns(right, &right_layout, &extent, batch, SMALLER(column, (extent.size[0] - 1) / VEC * VEC))

#define FOR_TILE_ROWS(r) UNROLL for (int r = 0; r < TILE_M; ++r)
#define FOR_TILE_VECTORS(v) UNROLL for (int v = 0; v < TILE_V; ++v)
#define FOR_TILE(r, v) FOR_TILE_ROWS(r) FOR_TILE_VECTORS(v)

// Writes `rows` by `vectors` sums, spaced by the given steps, as far as the output goes.
#define WRITE_TILE(sums, rows, vectors, first_row, row_step, first_column, column_step) \
    NO_UNROLL for (int r = 0; r < (rows) && (first_row) + r * (row_step) < extent.size[1]; ++r) { \
        NO_UNROLL for (int v = 0; v < (vectors) && (first_column) + v * (column_step) < extent.size[0]; ++v) { \
            WRITE_OUTPUT(sums[r][v], (first_row) + r * (row_step), (first_column) + v * (column_step)); \
        } \
    }

#define MULTIPLY_ADD(sum, x, weight) sum = KEEL_ACCUMULATE(0, (x) * (weight) + sum)
