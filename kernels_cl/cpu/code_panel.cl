// A panel of signed weights for an integer convolution, as a list of quads with the place of each in a patch.
//
// TILE_M, TILE_V  pixels, and vectors of output channels, in the register tile
// PANEL_QUADS     the depth of a panel
//
// AVX2 sums two products of bytes in 16 bits, and saturates. With codes up to 255, that is exact where the weights of
// either sign sum to at most 128. So a quad whose weights are larger is listed twice, with half of them each time.
// Where two quads together stay within that bound, they are a pair, and are added before they are widened.
#include "common/code_filters.cl"

#define FOR_VECTORS(v) UNROLL for (int v = 0; v < TILE_V; ++v)
#define FOR_ROWS(r, count) UNROLL for (int r = 0; r < TILE_M; ++r) if (r < (count))

typedef struct {
    vuint singles[2 * PANEL_QUADS][TILE_V];
    vuint pairs[PANEL_QUADS][TILE_V];
    int single_places[2 * PANEL_QUADS];
    int pair_places[PANEL_QUADS];
    int single_count;
    int paired_count;
} Panel;

// The packed quads of a tile's vectors. `flips` makes them signed, and leaves the padding past the last column at 0.
typedef struct {
    __global const vuint* quads[TILE_V];
    vuint flips[TILE_V];
} Columns;
#define SIGNED_QUAD(columns, v, quad) ((columns)->quads[v][(quad) * (PACKED_COLUMNS / VEC)] ^ (columns)->flips[v])

#ifdef DOT_AVX2

#define as_bytes(x) __builtin_astype((uint8)(x), char32)
#define products_of(codes, weights) multiply_add_bytes(as_bytes(codes), as_bytes(weights))
#define add_quad(sums, codes, weights) in_order((sums) + dot_finish(as_int8(products_of(codes, weights))))

// The sums of the positive and of the negative weights that share 16 bits, as magnitudes.
typedef struct {
    short16 above[TILE_V];
    short16 below[TILE_V];
} Bounds;

INLINE bool could_saturate(short16 bound) {
    const ulong4 is_past = as_ulong4(bound > (short)128);
    return (is_past.s0 | is_past.s1 | is_past.s2 | is_past.s3) != 0;
}

INLINE short16 larger(short16 a, short16 b) {
    return a > b ? a : b;
}

INLINE int add_single(Panel* panel, int count, const vuint weights[TILE_V], const Bounds* bounds, int place) {
    short16 bound = 0;
    FOR_VECTORS(v) {
        bound = larger(bound, larger(bounds->above[v], bounds->below[v]));
        panel->singles[count][v] = weights[v];
    }
    panel->single_places[count] = place;
    if (!could_saturate(bound)) return count + 1;
    FOR_VECTORS(v) {
        const char32 part = as_bytes(weights[v]) >> 1;
        panel->singles[count][v] = __builtin_astype(part, uint8);
        panel->singles[count + 1][v] = __builtin_astype(as_bytes(weights[v]) - part, uint8);
    }
    panel->single_places[count + 1] = place;
    return count + 2;
}

INLINE void read_quad(const Columns* columns, uint quad, vuint weights[TILE_V], Bounds* bounds, vint sums[TILE_V]) {
    FOR_VECTORS(v) {
        weights[v] = SIGNED_QUAD(columns, v, quad);
        const char32 bytes = as_bytes(weights[v]);
        const short16 all = products_of(ONES, weights[v]);
        bounds->above[v] = multiply_add_bytes(as_bytes(ONES), bytes > (char32)0 ? bytes : (char32)0);
        bounds->below[v] = bounds->above[v] - all;
        sums[v] += dot_finish(as_int8(all));
    }
}

INLINE void fill_panel(Panel* panel, const Columns* columns, uint first, int length, const int* places,
                       vint column_sums[TILE_V]) {
    int singles = 0;
    int paired = 0;
    for (int i = 0; i < length; ++i) {
        vuint held[TILE_V];
        Bounds held_bounds;
        read_quad(columns, first + i, held, &held_bounds, column_sums);
        // A quad waits for the next. If they make no pair, the next waits in its turn.
        for (;; ++i) {
            if (i + 1 == length) {
                singles = add_single(panel, singles, held, &held_bounds, places[i]);
                break;
            }
            vuint next[TILE_V];
            Bounds next_bounds;
            read_quad(columns, first + i + 1, next, &next_bounds, column_sums);
            short16 bound = 0;
            FOR_VECTORS(v) {
                bound = larger(bound, larger(held_bounds.above[v] + next_bounds.above[v],
                                             held_bounds.below[v] + next_bounds.below[v]));
            }
            if (!could_saturate(bound)) {
                FOR_VECTORS(v) {
                    panel->pairs[paired][v] = held[v];
                    panel->pairs[paired + 1][v] = next[v];
                }
                panel->pair_places[paired++] = places[i];
                panel->pair_places[paired++] = places[++i];
                break;
            }
            singles = add_single(panel, singles, held, &held_bounds, places[i]);
            FOR_VECTORS(v) held[v] = next[v];
            held_bounds = next_bounds;
        }
    }
    panel->single_count = singles;
    panel->paired_count = paired;
}

#else

#ifdef DOT_TWIN
INLINE vint add_quad(vint sums, uint codes, vuint weights) {
    UNROLL for (int i = 0; i < 4; ++i) sums += (as_vint(weights << (24 - 8 * i)) >> 24) * (int)(codes >> 8 * i & 0xFFu);
    return sums;
}
#else
#define add_quad(sums, codes, weights) dot_lanes(sums, (vuint)(codes), weights)
#endif

INLINE void fill_panel(Panel* panel, const Columns* columns, uint first, int length, const int* places,
                       vint column_sums[TILE_V]) {
    for (int i = 0; i < length; ++i) {
        FOR_VECTORS(v) {
            panel->singles[i][v] = SIGNED_QUAD(columns, v, first + i);
            column_sums[v] = add_quad(column_sums[v], ONES, panel->singles[i][v]);
        }
        panel->single_places[i] = places[i];
    }
    panel->single_count = length;
}

#endif

// `row_count` is a constant, up to TILE_M. The compiler loads again after each in_order, so operands are held by hand.
INLINE void add_panel(vint (*totals)[TILE_V], bool is_first, __global const uint* const* starts, int row_count,
                      const Panel* panel) {
    vint sums[TILE_M][TILE_V];
    __global const uint* rows[TILE_M];
    FOR_ROWS(r, row_count) {
        rows[r] = starts[r];
        FOR_VECTORS(v) sums[r][v] = is_first ? (vint)0 : totals[r][v];
    }
#ifdef DOT_AVX2
    NO_UNROLL for (long i = 0, count = panel->paired_count; i < count; i += 2) {
        const long first = panel->pair_places[i];
        const long second = panel->pair_places[i + 1];
        vuint weights[2][TILE_V];
        FOR_VECTORS(v) {
            weights[0][v] = panel->pairs[i][v];
            weights[1][v] = panel->pairs[i + 1][v];
        }
        FOR_ROWS(r, row_count) {
            const uint codes[2] = {rows[r][first], rows[r][second]};
            FOR_VECTORS(v) {
                const short16 both = products_of(codes[0], weights[0][v]) + products_of(codes[1], weights[1][v]);
                sums[r][v] = in_order(sums[r][v] + dot_finish(as_int8(both)));
            }
        }
    }
#endif
    NO_UNROLL for (long i = 0, count = panel->single_count; i < count; ++i) {
        const long place = panel->single_places[i];
        vuint weights[TILE_V];
        FOR_VECTORS(v) weights[v] = panel->singles[i][v];
        FOR_ROWS(r, row_count) {
            const uint codes = rows[r][place];
            FOR_VECTORS(v) sums[r][v] = add_quad(sums[r][v], codes, weights[v]);
        }
    }
    FOR_ROWS(r, row_count) FOR_VECTORS(v) totals[r][v] = sums[r][v];
}
