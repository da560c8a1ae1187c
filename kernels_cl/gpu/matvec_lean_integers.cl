// `add_step` of gpu/matvec_sums.cl in integers, for Mali's 64 registers. A step is one block. Each word of codes is
// loaded where it is used, and serves all rows at once.
#define STEP_DEPTH BLOCK

// Over the 16 depths from `k`.
INLINE void dot_plane(vint raw[TILE_M], const uint4 x[TILE_M], Columns columns, uint k) {
    vuint quad;
#define DOT_QUAD(q)                    \
    quad = decode_quad(columns, k, q); \
    FOR_TILE_ROWS(r) raw[r] = dot_columns(raw[r], quad, x[r].s##q)
    DOT_QUAD(0);
    DOT_QUAD(1);
    DOT_QUAD(2);
    DOT_QUAD(3);
}

// The rows' codes lie `planes` planes after those of CODES_PLACE.
INLINE void dot_block(vint raw[TILE_M], const Rows* rows, Columns columns, uint first, uint depth, uint planes) {
    const uint pitch = rows->stride;
    NO_UNROLL for (uint k = first; k < (BLOCK <= STEP ? first + BLOCK : SMALLER(first + BLOCK, depth)); k += 16) {
        uint4 x[TILE_M];
        FOR_TILE_ROWS(r) x[r] = IN_ROW(const uint4, row_of(rows, r), CODES_PLACE(k, pitch) + planes * pitch);
#if CODE_BITS == 4 || CODE_BITS == 8 || EXTRA_BITS > 0
        dot_plane(raw, x, columns, k);
#else
        // Where these codes' bits lie depends on their place among 32, so the compiler is shown that.
        Columns step = columns;
        step.codes = CODES_AT(uchar, columns, k / STEP * STEP);
        if (k % STEP == 0) {
            dot_plane(raw, x, step, 0);
        } else {
            dot_plane(raw, x, step, 16);
        }
#endif
    }
}

#define BLOCK_OF_ROW(r) IN_ROW(const float2, row_of(rows, r), SCALE_PLACE(k, (uint)rows->stride))

INLINE void add_step(TALLY_PARAM vfloat sums[TILE_M], const Rows* rows, Columns columns, uint k, uint depth) {
    vint raw[TILE_M];
    bool is_refined = false;
    FOR_TILE_ROWS(r) {
        raw[r] = 0;
        is_refined |= REFINES && IS_REFINED(BLOCK_OF_ROW(r).s0);
    }
    // The other rows have high codes of zero.
    if (RARELY(is_refined)) {
        dot_block(raw, rows, columns, k, depth, HIGH_CODES_PLANE);
        FOR_TILE_ROWS(r) raw[r] <<= REMAINDER_BITS;
    }
    dot_block(raw, rows, columns, k, depth, 0);
    const Group group = GROUP_AT(columns, k);
    FOR_TILE_ROWS(r) {
        const float2 block = BLOCK_OF_ROW(r);
        sums[r] = add_block(TALLY sums[r], raw[r], group, block.s1, block.s0);
    }
}
