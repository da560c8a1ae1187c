// A panel of decoded codes, and the register tile that multiplies it. Each block has the integer sum that
// common/tile_integer.cl gives it, and joins the total in the same way, so the bits are the same.
//
// PANEL_DEPTH     the depth of a panel: a multiple of BLOCK
// CENTRED         defined where the panel holds signed weights, less their zero points. See common/records.cl
// LARGEST_WEIGHT  the largest magnitude of those
#include "common/dot.cl"
#include "common/record_tiles.cl"
#include "common/scaling.cl"

#define word_sum(a, b) (as_short16(a) + as_short16(b))
#define wrapping_sum(a, b) as_vint(as_vuint(a) + as_vuint(b))

#ifndef CENTRED
#define PART_DEPTH SMALLER(BLOCK, DOT_DEPTH(NUMBER_BITS))
#define centred(quad, zero) (quad)
#define add_products dot_add

#elif WIDE_CODES
#define PART_DEPTH SMALLER(BLOCK, 32)
#define ZERO_CODES ((Activations){0, 0})

INLINE Quad centred(Quad quad, vuint zero) {
    const short16 zeros = as_short16(zero * 0x10001u);
    return (Quad){as_uint8(as_short16(quad.even) - zeros), as_uint8(as_short16(quad.odd) - zeros)};
}

// Winograd's inner product, which trades a multiply for an add: (x0 + w1)(x1 + w0) is x0 w0 + x1 w1, with x0 x1 and
// w0 w1 to be taken away. The sums may wrap on the way.
INLINE vint add_products(vint partial, Quad quad, Activations x) {
    const int8 products = multiply_add_words(word_sum(x.even, quad.odd), word_sum(x.odd, quad.even));
    return in_order(wrapping_sum(partial, products));
}

#else
#ifdef SHORT_SUMS
// Each 16-bit half of a lane takes half of a part's products. Only their true sum must fit, so the bias may wrap.
#define PART_DEPTH SMALLER(BLOCK, LARGEST_WEIGHT <= 16 ? 32 : LARGEST_WEIGHT <= 32 ? 16 : 8)
#define negated(partial) as_vint(-as_short16(partial))
#define bytes_of(x) __builtin_astype(x, char32)
#define centred(quad, zero) __builtin_astype(bytes_of(quad) - bytes_of((zero) * 0x01010101u), uint8)
#else
#define PART_DEPTH SMALLER(BLOCK, 32)
#define centred(quad, zero) (((quad) + (128 - (zero)) * 0x01010101u) ^ 0x80808080u)
#endif
#define ZERO_CODES (CODE_BIAS * 0x01010101u)
#define add_products dot_add_signed
#endif

#ifndef negated
#define negated(partial) (-(partial))
#endif

#define FOR_QUADS(q) UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q)

// The depths of one integer sum, before it is widened.
typedef struct {
    Quad quads[PART_DEPTH / 4][TILE_V];
#ifdef CENTRED
    vint starts[TILE_V];  // they take away what activations of 0 would add
#endif
} Part;

#ifdef CENTRED
#define START(part, v) (part)->starts[v]
#else
#define START(part, v) 0
#endif

typedef struct {
    Part parts[BLOCK / PART_DEPTH];
    vfloat scales[TILE_V];
#ifndef CENTRED
    vfloat shifts[TILE_V];  // offsets or zero points. No format has both
#endif
} PanelBlock;
typedef PanelBlock Panel[PANEL_DEPTH / BLOCK];

// A step of 32 at a time, so that each shift is a constant.
INLINE void fill_panel(Panel panel, const Columns columns[TILE_V], uint first, uint length) {
    NO_UNROLL for (uint step = 0; step < length / 32; ++step) {
        const uint k = (first / 32 + step) * 32;
        FOR_TILE_VECTORS(v) UNROLL for (uint done = 0; done < 32; done += PART_DEPTH) {
            PanelBlock* block = panel + step * 32 / BLOCK + done / BLOCK;
            const uint place = (step * 32 + done) % BLOCK / PART_DEPTH;
            const vfloat zero = zero_at(columns[v], k + done);
            Quad quads[PART_DEPTH / 4];
            FOR_QUADS(q) {
                quads[q] = centred(to_quad(decode_quad(columns[v], k, done / 4 + q)), as_vuint(to_vint(zero)));
                block->parts[place].quads[q][v] = quads[q];
            }
#ifdef CENTRED
            vint bias = 0;
            FOR_QUADS(q) bias = add_products(bias, quads[q], ZERO_CODES);
            block->parts[place].starts[v] = negated(bias);
#endif
            if (place != 0) continue;
            block->scales[v] = scale_at(columns[v], k + done);
#ifndef CENTRED
            block->shifts[v] = WEIGHT_OFFSETS ? offset_at(columns[v], k + done) : zero;
#endif
        }
    }
}

// A long block may end with the `depth` that is left.
#if BLOCK <= 32
#define FOR_PARTS(at, depth) UNROLL for (uint at = 0; at < BLOCK; at += PART_DEPTH)
#else
#define FOR_PARTS(at, depth) NO_UNROLL for (uint at = 0; at < SMALLER(BLOCK, depth); at += PART_DEPTH)
#endif

// On AVX2 several products come before their adds, as the registers allow. That keeps the multipliers busier.
#define ROWS_AT_ONCE (!WIDE_CODES && TILE_M == 4 ? 2 : 1)

INLINE void add_quads(vint partial[TILE_M][TILE_V], Rows codes, const Quad quads[TILE_V]) {
#ifdef SHORT_SUMS
    UNROLL for (int r = 0; r < TILE_M; r += ROWS_AT_ONCE) {
        vint products[ROWS_AT_ONCE][TILE_V];
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; ++i) {
            const Activations x = LOAD_ACTIVATIONS(codes + (r + i) * RECORD_WORDS);
            FOR_TILE_VECTORS(v) products[i][v] = add_products(0, quads[v], x);
        }
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; ++i) FOR_TILE_VECTORS(v) {
            const vint sum = partial[r + i][v];
            partial[r + i][v] =
                in_order(WIDE_CODES ? wrapping_sum(sum, products[i][v]) : as_vint(word_sum(sum, products[i][v])));
        }
    }
#else
    FOR_TILE_ROWS(r) {
        const Activations x = LOAD_ACTIVATIONS(codes + r * RECORD_WORDS);
        FOR_TILE_VECTORS(v) partial[r][v] = add_products(partial[r][v], quads[v], x);
    }
#endif
}

INLINE void add_part(vint raw[TILE_M][TILE_V], Rows codes, const Part* part) {
    vint partial[TILE_M][TILE_V];
    FOR_TILE(r, v) partial[r][v] = START(part, v);
    FOR_QUADS(q) {
        // The compiler would load them again after each in_order.
        Quad quads[TILE_V];
        FOR_TILE_VECTORS(v) quads[v] = part->quads[q][v];
        add_quads(partial, codes + q * WORDS_PER_QUAD, quads);
    }
    FOR_TILE(r, v) raw[r][v] = wrapping_sum(raw[r][v], dot_finish(partial[r][v]));
}

#if HAS_REMAINDERS
// The second pass over one row's refined block.
INLINE void add_remainders(vint raw[TILE_V], Rows codes, const PanelBlock* block, uint depth) {
    FOR_TILE_VECTORS(v) raw[v] <<= REMAINDER_BITS;
    FOR_PARTS(at, depth) {
        const Part* part = block->parts + at / PART_DEPTH;
        vint partial[TILE_V];
        FOR_TILE_VECTORS(v) partial[v] = START(part, v);
        FOR_QUADS(q) {
            const uint x = codes[at / 4 + q];
            FOR_TILE_VECTORS(v) partial[v] = add_products(partial[v], part->quads[q][v], x);
        }
        FOR_TILE_VECTORS(v) raw[v] += dot_finish(partial[v]);
    }
}
#endif

#define FOR_LINES(line, bytes) UNROLL for (uint line = 0; line < (bytes); line += 64)

// With `asks`, it also asks for as many codes from `next_codes` on. Spread over the products, that wait is hidden.
INLINE void add_panel(TALLY_PARAM vfloat total[TILE_M][TILE_V], Rows records, long plane, const PanelBlock* block,
                      uint length, __global const uchar* const next_codes[TILE_V], bool asks) {
    NO_UNROLL for (uint done = 0; done < length; done += BLOCK, records += BLOCK_WORDS, ++block) {
        const bool is_refined = HAS_REMAINDERS && has_refined_row(records);
#if CAN_PREFETCH
        if (RARELY(is_refined | asks)) {
            // Remainders are read too seldom for the hardware to fetch them.
            if (is_refined) FOR_LINES(line, 4 * BLOCK_WORDS) __builtin_prefetch(records + plane + line / 4);
            FOR_EACH_LINE(v) {
                __global const uchar* codes = next_codes[v] + done * BYTES_PER_DEPTH;
                if (asks) FOR_LINES(line, BLOCK * BYTES_PER_DEPTH) __builtin_prefetch(codes + line, 0, 2);
            }
        }
#endif
        vint raw[TILE_M][TILE_V];
        FOR_TILE(r, v) raw[r][v] = 0;
        FOR_PARTS(at, length - done) add_part(raw, records + at / 4 * WORDS_PER_QUAD, block->parts + at / PART_DEPTH);
#if HAS_REMAINDERS
        if (RARELY(is_refined)) {
            FOR_TILE_ROWS(r) {
                const Rows record = records + r * RECORD_WORDS;
                if (IS_REFINED(record[CODE_WORDS])) add_remainders(raw[r], record + plane, block, length - done);
            }
        }
#endif

        vfloat scales[TILE_V];
        FOR_TILE_VECTORS(v) scales[v] = block->scales[v];
        FOR_TILE_ROWS(r) {
            const Rows record = records + r * RECORD_WORDS;
            const float scale = RECORD_SCALE(record);
            FOR_TILE_VECTORS(v) {
#ifdef CENTRED
                const vint sum = as_vint(as_vuint(raw[r][v]) - (WIDE_CODES ? RECORD_PAIRS(record) : 0));
                total[r][v] = add_sum(TALLY total[r][v], to_vfloat(sum), scales[v], scale);
#else
                const Group group = {block->shifts[v], scales[v], block->shifts[v]};
                total[r][v] = add_block(TALLY total[r][v], raw[r][v], group, RECORD_SUM(record), scale);
#endif
            }
        }
    }
}
