// Sums down an outer axis, as over the pixels of an image with its channels last. Lanes are columns, so no sum crosses
// lanes, and each cache line is read once. A work-item takes ITEM_COLUMNS columns of one block.
//
// INPUT_TYPE  the element type of the input, whose columns are neighbours
#include "common/storage.cl"
#include "common/view.cl"

#define FOR_EACH_STRIP(v) UNROLL for (int v = 0; v < ITEM_COLUMNS / VEC; ++v)
#define DECLARE_STRIPS(name, value)  \
    vfloat name[ITEM_COLUMNS / VEC]; \
    FOR_EACH_STRIP(v) name[v] = value

// Gives `block` and `first_column` of one such item. Vectors past the end repeat the last one.
#define OPEN_COLUMNS(item, count)                                             \
    const long items_per_block = ((count) + ITEM_COLUMNS - 1) / ITEM_COLUMNS; \
    const long block = (item) / items_per_block;                              \
    const long first_column = (item) % items_per_block * ITEM_COLUMNS;        \
    long strip_starts[ITEM_COLUMNS / VEC];                                    \
    FOR_EACH_STRIP(v) strip_starts[v] = SMALLER(first_column + v * VEC, ((count) - 1) / VEC * VEC)

#define LOAD_STRIP(row, v, count) LOAD(INPUT_TYPE)((row) + strip_starts[v], 1, lanes_before(count, strip_starts[v]))

// Joins TERM, an expression of `x` and `v`, into `totals`. Runs bound the rounding error of a long sum.
#define RUN_ROWS 256
#define JOIN_ROWS(JOIN, NEUTRAL, TERM, totals, first, stride, rows, count)        \
    for (long run = 0; run < (rows); run += RUN_ROWS) {                           \
        DECLARE_STRIPS(run_totals, NEUTRAL);                                      \
        NO_UNROLL for (long at = run; at < SMALLER(run + RUN_ROWS, rows); ++at) { \
            FOR_EACH_STRIP(v) {                                                   \
                const vfloat x = LOAD_STRIP((first) + at * (stride), v, count);   \
                run_totals[v] = JOIN(run_totals[v], TERM);                        \
            }                                                                     \
        }                                                                         \
        FOR_EACH_STRIP(v) totals[v] = JOIN(totals[v], run_totals[v]);             \
    }
