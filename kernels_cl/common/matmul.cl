// What all matmul kernels share: their parameters, and the decoder that reads the right operand.
//
// DECODER  the file that gives `Columns`, `RightLayout`, `open_columns` and `decode`
// LEFT_T   float, or uint where the left operand is records of quantised activations
// RESULTS  2 where the weights are two matrices, such as gate and up. Each then has half of a tile's vectors
// EXPERTS  defined where an id chooses the right operand of each batch
//
// extent.size[0] is N and extent.size[1] is M. The axes after those are the batch, which is axis 2 of the launch.
#include "common/index.cl"
#include "common/output.cl"
#include DECODER

// Sets `right` and `depth` for one batch, from those of the launch. An id of -1 leaves no depth, and so gives zeros.
#ifdef EXPERTS
#define EXPERT_PARAMS \
    , __global const int *ids, View id_view, long experts, long expert_bytes, __global int *fault, int step
#define CHOOSE_EXPERT(batch, all_experts, full_depth)                                                   \
    {                                                                                                   \
        const int id = ids[offset_of(&extent, &id_view, batch, 2)];                                     \
        const long expert = id == -1 ? id : checked_index(id < 0 ? experts : id, experts, fault, step); \
        right = all_experts + LARGER(expert, 0) * expert_bytes;                                         \
        depth = expert < 0 ? 0 : full_depth;                                                            \
    }
#else
#define EXPERT_PARAMS
#define CHOOSE_EXPERT(batch, all_experts, full_depth)
#endif

#define MATMUL_PARAMS                                                                           \
    __global const LEFT_T *restrict left, View left_view, __global const uchar *restrict right, \
        RightLayout right_layout, int depth, OUTPUT_PARAMS EXPERT_PARAMS

#ifndef RESULTS
#define RESULTS 1
#endif
#define OUTPUT_V (TILE_V / RESULTS)
#define OUTPUT_N (OUTPUT_V * VEC)

// Columns past the end repeat the last vector, so that no loop needs a guard.
#define OPEN_MATRIX(batch, column, matrix)             \
    open_columns(right, &right_layout, &extent, batch, \
                 SMALLER(column, (extent.size[0] - 1) / VEC * VEC) + (matrix) * extent.size[0])
#define OPEN_COLUMNS(batch, column) OPEN_MATRIX(batch, column, 0)
#define OPEN_VECTOR(batch, column, v) OPEN_MATRIX(batch, (column) + (v) % OUTPUT_V * VEC, (v) / OUTPUT_V)

#define FOR_TILE_ROWS(r) UNROLL for (int r = 0; r < TILE_M; ++r)
#define FOR_TILE_VECTORS(v) UNROLL for (int v = 0; v < TILE_V; ++v)
// One vector of each 16 columns, since those share their cache lines.
#define FOR_EACH_LINE(v) UNROLL for (int v = 0; v < TILE_V; v += SMALLER(16 / VEC, OUTPUT_V))
#define FOR_TILE(r, v) FOR_TILE_ROWS(r) FOR_TILE_VECTORS(v)

// Writes output vector `v` of one row of a tile. The expression reads the second matrix as `result1`.
#define WRITE_RESULTS(WRITE, row_sums, v, row, column)                                               \
    {                                                                                                \
        const vfloat result1 =                                                                       \
            RESULTS == 1 ? (vfloat)0 : KEEL_STORE(0, (vfloat)((row_sums)[(v) + TILE_V - OUTPUT_V])); \
        WRITE((vfloat)((row_sums)[v]), row, column);                                                 \
    }

// Writes a register tile, as far as the output goes. Most tiles are whole and dense, and need no guards.
// The loops take a variable index, which would keep `sums` out of the registers, so they work on a copy.
#define WRITE_TILE(sums, row, column)                                                             \
    vfloat results[TILE_M][TILE_V];                                                               \
    FOR_TILE(r, v) results[r][v] = sums[r][v];                                                    \
    const int tile_rows = SMALLER(TILE_M, extent.size[1] - (row));                                \
    if (VEC > 1 && OUTPUT_IS_DENSE && (column) + OUTPUT_N <= extent.size[0]) {                    \
        NO_UNROLL for (int r = 0; r < tile_rows; ++r) {                                           \
            UNROLL for (int v = 0; v < OUTPUT_V; ++v)                                             \
                WRITE_RESULTS(WRITE_DENSE, results[r], v, (row) + r, (column) + v * VEC)          \
        }                                                                                         \
    } else {                                                                                      \
        NO_UNROLL for (int r = 0; r < tile_rows; ++r) {                                           \
            NO_UNROLL for (int v = 0; v < OUTPUT_V && (column) + v * VEC < extent.size[0]; ++v) { \
                WRITE_RESULTS(WRITE_OUTPUT, results[r], v, (row) + r, (column) + v * VEC)         \
            }                                                                                     \
        }                                                                                         \
    }

#define SUM_DEPTHS(sums, rows, columns, first, end) \
    vfloat sums[TILE_M][TILE_V];                    \
    FOR_TILE(r, v) sums[r][v] = 0;                  \
    NO_UNROLL for (uint k = first; k < (end); k += STEP_DEPTH) add_step(TALLY sums, &rows, columns, k, depth);

// A narrowed sum is there to show what a GPU's one long sum would lose, and runs would hide that.
#define MAY_HAVE_RUNS_keep 1

// Declares `sums`, and sums one register tile over all of K.
#if defined(RUN_DEPTH) && PASTE(MAY_HAVE_RUNS_, ACCUMULATOR_ROUNDING_0)
#define SUM_TILE(sums, rows, columns)                                               \
    vfloat sums[TILE_M][TILE_V];                                                    \
    FOR_TILE(r, v) sums[r][v] = 0;                                                  \
    NO_UNROLL for (uint run = 0; run < depth; run += RUN_DEPTH) {                   \
        SUM_DEPTHS(run_sums, rows, columns, run, SMALLER(run + RUN_DEPTH, depth))   \
        FOR_TILE(r, v) sums[r][v] = KEEL_ACCUMULATE(0, sums[r][v], run_sums[r][v]); \
    }
#else
#define SUM_TILE(sums, rows, columns) SUM_DEPTHS(sums, rows, columns, 0, depth)
#endif

#define MULTIPLY_ADD(sum, x, weight) sum = KEEL_ACCUMULATE(0, sum, (x) * (weight))
