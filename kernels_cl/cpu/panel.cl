// A panel of the right operand, decoded once into private memory, and the register tile that runs over it.
//
// PANEL_DEPTH  the depth of a panel
#include "common/tile_float.cl"
#include "cpu/prefetch.cl"

typedef vfloat Panel[PANEL_DEPTH][TILE_V];

INLINE void fill_panel(Panel panel, const Columns columns[TILE_V], uint k, uint length) {
    uint done = 0;
#ifdef PACKED_COLUMNS
    for (; done + 8 <= length; done += 8) {
        FOR_EACH_LINE(v) prefetch_columns(columns[v], k + done, 8);
        UNROLL for (uint i = 0; i < 8; ++i) FOR_TILE_VECTORS(v) panel[done + i][v] = decode(columns[v], k + done, i);
    }
#elif !RIGHT_BLOCKS
    if (is_dense(columns[TILE_V - 1])) {
        NO_UNROLL for (; done < length; ++done) FOR_TILE_VECTORS(v) panel[done][v] = decode_dense(columns[v], k + done);
    }
#endif
    NO_UNROLL for (uint i = 0; done + i < length; ++i) {
        NO_UNROLL for (int v = 0; v < TILE_V; ++v) panel[done + i][v] = decode(columns[v], k + done, i);
    }
}

#define OPEN_SUMS(sums)          \
    FREE_REGISTERS;              \
    vfloat sums[TILE_M][TILE_V]; \
    FOR_TILE(r, v) sums[r][v] = 0

// The rows are read from element `at` on.
INLINE void multiply_panel(TALLY_PARAM vfloat sums[TILE_M][TILE_V], const Rows* rows, Panel panel, long at,
                           uint length) {
    _Pragma("unroll 2") for (uint i = 0; i < length; ++i, at += rows->stride) {
        // What the inner loop goes through stays in registers, so it must be the shorter side.
#if TILE_M > TILE_V
        FOR_TILE(r, v) MULTIPLY_ADD(sums[r][v], rows->row[r][at], panel[i][v]);
#else
        FOR_TILE_VECTORS(v) FOR_TILE_ROWS(r) MULTIPLY_ADD(sums[r][v], rows->row[r][at], panel[i][v]);
#endif
    }
}
