// Reading one tile after another on a CPU, as part of formats/packed.cl. The hints keep an even pace, since a burst of
// them fills the core's miss buffers and stops its products.

#if PREFETCH_BYTES > 0 && CAN_PREFETCH
#define HINT(address) __builtin_prefetch(address)
#else
#define HINT(address)
#endif

// The same tile from a later lane on. The compiler then needs one pointer for both.
INLINE Columns later_columns(Columns columns, uint lanes) {
    columns.codes += lanes * (CODE_BITS == 16 ? 2 : 4);
    columns.scales += lanes * SCALE_BYTES;
    columns.lane += lanes;
    return columns;
}

#define STEP_BYTES (32 * BYTES_PER_DEPTH)
#define STEPS_AHEAD ((PREFETCH_BYTES + STEP_BYTES - 1) / STEP_BYTES)

// Up to this size, the next tile fits in the first cache beside the one that is being read.
#define SHORT_TILE_BYTES 32768

// A short tile asks for all of the next one, in order. A long one asks for its own later codes, then for the next
// tile's first, and beside those for the next tile's groups: its scales, zero points and factors.
INLINE Pace pace_of(const RightLayout* layout) {
    const uint steps = LARGER((uint)layout->scales_offset / STEP_BYTES, 1);
    const uint all = ((uint)layout->tile_bytes + steps - 1) / steps;
    if (layout->tile_bytes <= SHORT_TILE_BYTES) return (Pace){0, all, all, 0, STEP_BYTES};
    const uint turn = steps - STEPS_AHEAD;
    return (Pace){turn, STEP_BYTES, all - STEP_BYTES, -(long)turn * STEP_BYTES, layout->scales_offset};
}

// Gives the hints that are due at these depths, which lie within one step of 32.
INLINE void prefetch_columns(Columns columns, uint k, uint length) {
    const Pace pace = columns.pace;
    const size_t step = k / 32;
    __global const uchar* codes =
        step < pace.turn ? columns.codes + STEPS_AHEAD * STEP_BYTES : columns.next_codes + pace.codes_offset;
    const uint lines = CODE_BITS + (SCALE_BYTES + FACTOR_BITS > 0), first = k % 32 * lines / 32;
    UNROLL for (uint i = 0; i * 32 < length * lines; ++i) {
        if (length * lines % 32 != 0 && first + i >= (k % 32 + length) * lines / 32) break;
        HINT(first + i < CODE_BITS || lines == CODE_BITS
                 ? codes + step * pace.code_step + (first + i) * 64
                 : columns.next_codes + pace.groups_offset + step * pace.group_step);
    }
}

// For a stream's first tile, what the tile before it would have asked for.
INLINE void prefetch_tile(Columns columns, const RightLayout* layout) {
    NO_UNROLL for (long at = 0; at < PREFETCH_BYTES; at += 64) HINT(columns.codes + at);
    NO_UNROLL for (long at = layout->scales_offset; at < layout->tile_bytes; at += 64) HINT(columns.codes + at);
}
