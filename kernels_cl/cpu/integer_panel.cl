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
    return in_order(as_vint(as_vuint(partial) + as_vuint(products)));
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

// The depths of one integer sum, before it is widened.
typedef struct {
    Quad quads[PART_DEPTH / 4][TILE_V];
#ifdef CENTRED
    vint starts[TILE_V];  // what makes the sum 0 where the activations are
#endif
} Part;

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
            UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) quads[q] =
                centred(to_quad(decode_quad(columns[v], k, done / 4 + q)), as_vuint(to_vint(zero)));
            UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) block->parts[place].quads[q][v] = quads[q];
#ifdef CENTRED
            vint bias = 0;
            UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) bias = add_products(bias, quads[q], ZERO_CODES);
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

#define FOR_ROWS(r, count) FOR_TILE_ROWS(r) if (r < (count))

// `row_count` is a constant, up to TILE_M.
INLINE void add_quads(vint (*partial)[TILE_V], int row_count, Rows codes, const Quad quads[TILE_V]) {
    vint products[TILE_M][TILE_V];
    FOR_ROWS(r, row_count) {
        const Activations x = LOAD_ACTIVATIONS(codes + r * RECORD_WORDS);
#if defined(SHORT_SUMS) && !WIDE_CODES && TILE_M * TILE_V <= 10
        // Where the registers allow it, two rows multiply before either adds. That keeps the multipliers busier.
        FOR_TILE_VECTORS(v) products[r][v] = add_products(0, quads[v], x);
        if (r % 2 == 0 && r + 1 < row_count) continue;
        FOR_ROWS(i, r + 1) FOR_TILE_VECTORS(v) {
            if (i / 2 == r / 2) partial[i][v] = in_order(as_vint(word_sum(partial[i][v], products[i][v])));
        }
#else
        FOR_TILE_VECTORS(v) partial[r][v] = add_products(partial[r][v], quads[v], x);
#endif
    }
}

INLINE void add_part(vint (*raw)[TILE_V], int row_count, Rows codes, const Part* part) {
    vint partial[TILE_M][TILE_V];
#ifdef CENTRED
    FOR_ROWS(r, row_count) FOR_TILE_VECTORS(v) partial[r][v] = part->starts[v];
#else
    FOR_ROWS(r, row_count) FOR_TILE_VECTORS(v) partial[r][v] = 0;
#endif
    UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) {
        // The compiler would load them again after each in_order.
        Quad quads[TILE_V];
        FOR_TILE_VECTORS(v) quads[v] = part->quads[q][v];
        add_quads(partial, row_count, codes + q * WORDS_PER_QUAD, quads);
    }
    FOR_ROWS(r, row_count)
    FOR_TILE_VECTORS(v) raw[r][v] = as_vint(as_vuint(raw[r][v]) + as_vuint(dot_finish(partial[r][v])));
}

// A long block may end with the `depth` that is left.
INLINE void add_codes(vint (*raw)[TILE_V], int row_count, Rows records, const PanelBlock* block, uint depth) {
    uint step = 0;
    NO_UNROLL do {
        UNROLL for (uint done = 0; done < SMALLER(BLOCK, 32); done += PART_DEPTH) {
            add_part(raw, row_count, records + (step + done) / 4 * WORDS_PER_QUAD,
                     block->parts + (step + done) / PART_DEPTH);
        }
        step += 32;
    }
    while (step < BLOCK && step < depth);
}

// The second pass, for those rows of the tile whose block is refined.
INLINE void add_remainders(vint raw[TILE_M][TILE_V], Rows records, long plane, const PanelBlock* block, uint depth) {
    FOR_TILE_ROWS(r) {
        if (!IS_REFINED(records[r * RECORD_WORDS + CODE_WORDS])) continue;
        FOR_TILE_VECTORS(v) raw[r][v] <<= REMAINDER_BITS;
        add_codes(raw + r, 1, records + plane + r * RECORD_WORDS, block, depth);
    }
}

// With `asks`, it also asks for as many codes from `next_codes` on. Spread over the products, that wait is hidden.
INLINE void add_panel(TALLY_PARAM vfloat total[TILE_M][TILE_V], Rows records, long plane, const PanelBlock* block,
                      uint length, __global const uchar* const next_codes[TILE_V], bool asks) {
    NO_UNROLL for (uint done = 0; done < length; done += BLOCK, records += BLOCK_WORDS, ++block) {
#if CAN_PREFETCH
        // Remainders are read too seldom for the hardware to fetch them. To ask only for those in use is no faster.
        UNROLL for (uint word = 0; HAS_REMAINDERS && word < BLOCK_WORDS; word += 16)
            __builtin_prefetch(records + plane + word);
        if (RARELY(asks)) {
            FOR_EACH_LINE(v)
            UNROLL for (uint line = 0; line < BLOCK * BYTES_PER_DEPTH; line += 64)
                __builtin_prefetch(next_codes[v] + done * BYTES_PER_DEPTH + line, 0, 2);
        }
#endif
        vint raw[TILE_M][TILE_V];
        FOR_TILE(r, v) raw[r][v] = 0;
        add_codes(raw, TILE_M, records, block, length - done);
        if (HAS_REMAINDERS && RARELY(has_refined_row(records)))
            add_remainders(raw, records, plane, block, length - done);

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
