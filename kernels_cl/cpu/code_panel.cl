// A panel of signed weights for an integer convolution, and the register tile that multiplies it.
//
// TILE_M, TILE_V  pixels, and vectors of output channels, in the register tile
// PANEL_QUADS     the depth of a panel
//
// AVX2 sums products of bytes in 16 bits, where they can saturate or wrap. So the quads of a panel are listed as
// spans of 16, 8, 4, 2 or 1 whose sums fit, given the largest code that the panel meets at each depth. A longer span is
// faster, since only its total is widened. A quad that does not fit alone is listed twice, with half of its weights.
#include "common/code_filters.cl"

#define FOR_VECTORS(v) UNROLL for (int v = 0; v < TILE_V; ++v)
#define FOR_ROWS(r, count) UNROLL for (int r = 0; r < TILE_M; ++r) if (r < (count))

#define SPAN_LENGTHS 5
#define SCANNED_ROWS 8

// From `length` up to `end` lie the second halves of split quads.
typedef struct {
    vuint quads[2 * PANEL_QUADS][TILE_V];
    int places[2 * PANEL_QUADS];  // of the image's quads, from the start of a patch
    uint largest[PANEL_QUADS];    // of each of their codes, over the work-item's pixels
    int spans[SPAN_LENGTHS][2 * PANEL_QUADS];
    int span_counts[SPAN_LENGTHS];
    int length;
    int end;
} Panel;

// The packed quads of a tile's vectors. `flips` makes them signed, and leaves the padding past the last column at 0.
typedef struct {
    __global const vuint* quads[TILE_V];
    vuint flips[TILE_V];
} Columns;
#define SIGNED_QUAD(columns, v, quad) ((columns)->quads[v][(long)(quad) * (PACKED_COLUMNS / VEC)] ^ (columns)->flips[v])

#ifdef SHORT_SUMS

typedef uchar uchar32 __attribute__((ext_vector_type(32)));
short16 saturating_add(short16, short16) __asm("llvm.sadd.sat.v16i16");

#define as_bytes(x) __builtin_astype((uint8)(x), char32)
#define products_of(codes, weights) multiply_add_bytes(as_bytes(codes), as_bytes(weights))

// For the quads of one run, from `first` up to `end`. A run that fills no vector is taken to hold any code.
INLINE void find_largest(Panel* panel, int first, int end, __global const uint* const* starts, int row_count) {
    const bool is_short = end - first < VEC;
    for (int i = first; i < end; ++i) panel->largest[i] = is_short ? ~0u : 0u;
    const long shift = panel->places[first] - first;
    // It goes along the rows, since this is the first read of them, and the processor then fetches ahead.
    NO_UNROLL for (int row = 0; row < row_count && !is_short; row += SCANNED_ROWS) {
        __global const uint* rows[SCANNED_ROWS];
        UNROLL for (int r = 0; r < SCANNED_ROWS; ++r) rows[r] = starts[SMALLER(row + r, row_count - 1)] + shift;
        NO_UNROLL for (long i = first; i < end; i += VEC) {
            const long at = SMALLER(i, end - VEC);
            uchar32 largest = __builtin_astype(VLOAD(panel->largest + at), uchar32);
            UNROLL for (int r = 0; r < SCANNED_ROWS; ++r) {
                const uchar32 codes = __builtin_astype(VLOAD(rows[r] + at), uchar32);
                largest = LARGER(largest, codes);
            }
            VSTORE(__builtin_astype(largest, uint8), panel->largest + at);
        }
    }
}

// The most and the least that each 16-bit sum can be. A bound that reaches the end of the range stays there.
typedef struct {
    short16 most[TILE_V];
    short16 least[TILE_V];
} Bounds;

INLINE Bounds bounds_of(const Panel* panel, int quad) {
    Bounds bounds;
    FOR_VECTORS(v) {
        const char32 weights = as_bytes(panel->quads[quad][v]);
        bounds.most[v] = multiply_add_bytes(as_bytes(panel->largest[quad]), LARGER(weights, (char32)0));
        bounds.least[v] = multiply_add_bytes(as_bytes(panel->largest[quad]), SMALLER(weights, (char32)0));
    }
    return bounds;
}

INLINE Bounds joined(Bounds bounds, Bounds more) {
    FOR_VECTORS(v) {
        bounds.most[v] = saturating_add(bounds.most[v], more.most[v]);
        bounds.least[v] = saturating_add(bounds.least[v], more.least[v]);
    }
    return bounds;
}

// Lists the span of 2^level quads from `first` on, if its sums fit.
INLINE bool try_span(Panel* panel, int level, int first, Bounds bounds) {
    short16 most = 0;
    short16 least = 0;
    FOR_VECTORS(v) {
        most = LARGER(most, bounds.most[v]);
        least = SMALLER(least, bounds.least[v]);
    }
    const ulong4 is_full = as_ulong4((most == (short)SHRT_MAX) | (least == (short)SHRT_MIN));
    if ((is_full.s0 | is_full.s1 | is_full.s2 | is_full.s3) != 0) return false;
    panel->spans[level][panel->span_counts[level]++] = first;
    return true;
}

// Half a weight is at most 64, and 2 * 64 * 255 fits.
static __attribute__((noinline)) void list_alone(Panel* panel, int first, int end) {
    for (int quad = first; quad < end; ++quad) {
        if (try_span(panel, 0, quad, bounds_of(panel, quad))) continue;
        const int other = panel->end++;
        FOR_VECTORS(v) {
            const char32 weights = as_bytes(panel->quads[quad][v]);
            panel->quads[quad][v] = __builtin_astype(weights >> 1, uint8);
            panel->quads[other][v] = __builtin_astype(weights - (weights >> 1), uint8);
        }
        panel->places[other] = panel->places[quad];
        panel->spans[0][panel->span_counts[0]++] = quad;
        panel->spans[0][panel->span_counts[0]++] = other;
    }
}

INLINE void list_four(Panel* panel, int first, Bounds bounds) {
    if (try_span(panel, 2, first, bounds)) return;
    NO_UNROLL for (int quad = first; quad < first + 4; quad += 2) {
        if (!try_span(panel, 1, quad, joined(bounds_of(panel, quad), bounds_of(panel, quad + 1))))
            list_alone(panel, quad, quad + 2);
    }
}

// `count` is a constant up to 4.
INLINE Bounds read_quads(Panel* panel, const Columns* columns, uint start, int first, int count, bool needs_sums,
                         vint column_sums[TILE_V]) {
    Bounds bounds;
    UNROLL for (int i = 0; i < 4; ++i) {
        if (i >= count) continue;
        FOR_VECTORS(v) panel->quads[first + i][v] = SIGNED_QUAD(columns, v, start + first + i);
        bounds = i == 0 ? bounds_of(panel, first) : joined(bounds, bounds_of(panel, first + i));
    }
    if (!needs_sums) return bounds;
    FOR_VECTORS(v) {
        short16 sums = 0;
        for (int i = 0; i < count; ++i) sums += products_of(ONES, panel->quads[first + i][v]);
        column_sums[v] += dot_finish(as_int8(sums));
    }
    return bounds;
}

INLINE void fill_panel(Panel* panel, const Columns* columns, uint start, bool needs_sums, vint column_sums[TILE_V]) {
    for (int level = 0; level < SPAN_LENGTHS; ++level) panel->span_counts[level] = 0;
    const int length = panel->end = panel->length;
    int first = 0;
    Bounds before;
    bool follows_eight = false;
    NO_UNROLL for (; first + 8 <= length; first += 8) {
        const Bounds former = read_quads(panel, columns, start, first, 4, needs_sums, column_sums);
        const Bounds latter = read_quads(panel, columns, start, first + 4, 4, needs_sums, column_sums);
        const Bounds both = joined(former, latter);
        if (follows_eight && try_span(panel, 4, first - 8, joined(before, both))) {
            --panel->span_counts[3];
            follows_eight = false;
            continue;
        }
        before = both;
        follows_eight = try_span(panel, 3, first, both);
        if (follows_eight) continue;
        list_four(panel, first, former);
        list_four(panel, first + 4, latter);
    }
    NO_UNROLL for (int quad = first; quad < length; ++quad)
        read_quads(panel, columns, start, quad, 1, needs_sums, column_sums);
    list_alone(panel, first, length);
}

#define SINGLE_COUNT(panel) (panel)->span_counts[0]
#define SINGLE_QUAD(panel, i) (panel)->spans[0][i]
#define add_quad(sums, codes, weights) in_order((sums) + dot_finish(as_int8(products_of(codes, weights))))

// Those of two quads or more.
INLINE void add_spans(vint (*totals)[TILE_V], __global const uint* const* rows, int row_count, const Panel* panel) {
    UNROLL for (int level = SPAN_LENGTHS - 1; level > 0; --level) {
        NO_UNROLL for (long span = 0, count = panel->span_counts[level]; span < count; ++span) {
            const long first = panel->spans[level][span];
            vint partials[TILE_M][TILE_V];
            UNROLL for (int i = 0; i < 1 << (SPAN_LENGTHS - 1); ++i) {
                if (i >= 1 << level) continue;
                const long place = panel->places[first + i];
                vuint weights[TILE_V];
                FOR_VECTORS(v) weights[v] = panel->quads[first + i][v];
                FOR_ROWS(r, row_count) {
                    const uint codes = rows[r][place];
                    FOR_VECTORS(v) {
                        const short16 products = products_of(codes, weights[v]);
                        partials[r][v] = in_order(as_int8(i == 0 ? products : as_short16(partials[r][v]) + products));
                    }
                }
            }
            FOR_ROWS(r, row_count) FOR_VECTORS(v) totals[r][v] += dot_finish(partials[r][v]);
        }
    }
}

#else

#define add_quad(sums, codes, weights) dot_add_signed(sums, weights, codes)
#define find_largest(panel, first, end, starts, row_count)

INLINE void fill_panel(Panel* panel, const Columns* columns, uint start, bool needs_sums, vint column_sums[TILE_V]) {
    for (int i = 0; i < panel->length; ++i) {
        FOR_VECTORS(v) {
            panel->quads[i][v] = SIGNED_QUAD(columns, v, start + i);
            if (needs_sums) column_sums[v] = add_quad(column_sums[v], ONES, panel->quads[i][v]);
        }
    }
}

#define SINGLE_COUNT(panel) (panel)->length
#define SINGLE_QUAD(panel, i) (i)

#endif

// `row_count` is a constant, up to TILE_M. The compiler loads again after each in_order, so operands are held by hand.
INLINE void add_panel(vint (*totals)[TILE_V], __global const uint* const* starts, int row_count, const Panel* panel) {
    __global const uint* rows[TILE_M];
    FOR_ROWS(r, row_count) rows[r] = starts[r];
#ifdef SHORT_SUMS
    add_spans(totals, rows, row_count, panel);
#endif
    const long count = SINGLE_COUNT(panel);
    if (count == 0) return;
    vint sums[TILE_M][TILE_V];
    FOR_ROWS(r, row_count) FOR_VECTORS(v) sums[r][v] = totals[r][v];
    NO_UNROLL for (long i = 0; i < count; ++i) {
        const long quad = SINGLE_QUAD(panel, i);
        const long place = panel->places[quad];
        vuint weights[TILE_V];
        FOR_VECTORS(v) weights[v] = panel->quads[quad][v];
        FOR_ROWS(r, row_count) {
            const uint codes = rows[r][place];
            FOR_VECTORS(v) sums[r][v] = add_quad(sums[r][v], codes, weights[v]);
        }
    }
    FOR_ROWS(r, row_count) FOR_VECTORS(v) totals[r][v] = sums[r][v];
}
