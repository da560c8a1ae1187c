// A panel of the right operand, decoded once into private memory.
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
        // After a store, the compiler would load and decode again what the eight depths share.
        NO_UNROLL for (int v = 0; v < TILE_V; ++v) {
            vfloat weights[8];
            UNROLL for (uint i = 0; i < 8; ++i) weights[i] = decode(columns[v], k + done, i);
            UNROLL for (uint i = 0; i < 8; ++i) panel[done + i][v] = weights[i];
        }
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
