// cpu/panel.cl in integers, for codes that take longer to decode than a tile of rows takes to multiply them.
// The sums are those of common/tile_integer.cl, in the same order.
//
// PANEL_DEPTH  the depth of a panel: a multiple of BLOCK
#include "common/tile_integer.cl"
#include "cpu/prefetch.cl"

typedef struct {
    Quad quads[BLOCK / 4][TILE_V];
    vfloat scales[TILE_V];
    vfloat shifts[WEIGHT_OFFSETS || ZERO_POINTS ? TILE_V : 1];  // offsets or zero points. No format has both
} PanelBlock;
typedef PanelBlock Panel[PANEL_DEPTH / BLOCK];

// A step of 32 at a time, so that each shift is a constant.
INLINE void fill_panel(Panel panel, const Columns columns[TILE_V], uint first, uint length) {
    NO_UNROLL for (uint step = 0; step < length / 32; ++step) {
        const uint k = (first / 32 + step) * 32;
        FOR_TILE_VECTORS(v) UNROLL for (uint q = 0; q < 8; ++q) {
            PanelBlock* block = panel + step * 32 / BLOCK + q * 4 / BLOCK;
            const uint place = (step * 8 + q) % (BLOCK / 4);
            block->quads[place][v] = to_quad(decode_quad(columns[v], k, q));
            if (place != 0) continue;
            block->scales[v] = scale_at(columns[v], k + 4 * q);
            if (WEIGHT_OFFSETS) block->shifts[v] = offset_at(columns[v], k + 4 * q);
            if (ZERO_POINTS) block->shifts[v] = zero_at(columns[v], k + 4 * q);
        }
    }
}

INLINE void add_panel(TALLY_PARAM vfloat total[TILE_M][TILE_V], bool is_first, const Rows* rows, Panel panel, uint k,
                      uint length, uint depth) {
    if (is_first) FOR_TILE(r, v) total[r][v] = 0;
    Rows records = *rows + (long)(k / BLOCK) * BLOCK_WORDS;
    NO_UNROLL for (uint done = 0; done < length; done += BLOCK, records += BLOCK_WORDS, ++panel) {
        Group groups[TILE_V];
        FOR_TILE_VECTORS(v) {
            groups[v].zero = ZERO_POINTS ? panel->shifts[v] : (vfloat)SHARED_ZERO;
            groups[v].scale = panel->scales[v];
            groups[v].offset = WEIGHT_OFFSETS ? panel->shifts[v] : (vfloat)0;
        }
        add_one_block(TALLY total, records, panel->quads, groups, 0, length - done, plane_words(depth));
    }
}
