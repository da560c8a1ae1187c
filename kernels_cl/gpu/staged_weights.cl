// A work-group decodes each weight of a slice once, into local memory. A work-item takes one operand of one column at a
// time, which is 8 words. `fetch_weights` only loads it, and `stage_weights` decodes it after the products of a slice.
//
// IS_PACKED          whether the decoder is one of formats/packed.cl, and not formats/strided.cl
// HAS_WEIGHT_SCALES  whether the weights are integer codes. They lose their zero point here, so that no sum pays for
// it.
//                    With HALF_CODES they have 4 or 8 bits, and become halves, which hold them exactly
// KEEPS_ZEROS        whether a code less its zero point may fit no signed byte. 128 is then taken, and the rest is kept
// CASTS_WEIGHTS      whether a strided operand is of another type than the halves
#include "gpu/slice_operands.cl"
#include "gpu/slices.cl"

#define OPERAND_DEPTH (8 * DEPTHS_IN_WORD)
#define STEP_PARTS (32 / PART_DEPTH)
#if HAS_WEIGHT_SCALES
#define HELD_VECTORS (OPERAND_DEPTH * CODE_BITS / 32)
#endif
#include "common/matmul.cl"

// After the words come the scales, and then the offsets or the zero points.
#define WEIGHT_SCALES(part) (GROUP_COLUMNS * (LINE_WORDS + (part)))
#define WEIGHT_SHIFTS(part) WEIGHT_SCALES(PARTS + (part))
#define WEIGHT_WORDS WEIGHT_SCALES((HAS_WEIGHT_SCALES + KEEPS_SUMS) * PARTS)

#define OWN_COLUMN ((uint)get_local_id(0) % GROUP_COLUMNS)

// The first depth of an operand. Past the end, where the activations are zeros, it is that of the last one.
#define HELD_DEPTH(k, depth) (SMALLER((k) / OPERAND_DEPTH, ((depth) - 1) / OPERAND_DEPTH) * OPERAND_DEPTH)

// Run 0 or 1 of an operand.
INLINE void stage_run(__local uint* weights, uint column, uint operand, uint run, uint4 words) {
    *(__local CopiedWords*)(weights + WEIGHT_PLACE(column, 0) + WEIGHT_PLACE(0, 4) * (2 * operand + run)) = words;
}

#if HAS_WEIGHT_SCALES

#include "formats/held_group.cl"

typedef struct {
    uint words[HELD_VECTORS];
    HeldGroup groups[STEP_PARTS];
    Field extra;
} HeldWeights;

INLINE void fetch_weights(HeldWeights* held, Columns columns, uint k, uint depth) {
    k = HELD_DEPTH(k, depth);
    UNROLL for (int j = 0; j < HELD_VECTORS; ++j) held->words[j] = CODES_AT(uint, columns, k)[j * PACKED_COLUMNS];
    held->extra = load_extra(columns, k);
    UNROLL for (int own = 0; own < STEP_PARTS; ++own) held->groups[own] = load_group(columns, k + own * PART_DEPTH);
}

INLINE uint centred_word(Columns columns, uint j, int zero) {
#if HALF_CODES
    return pack_halves((int)code_at(columns, j / 4 * 8, j % 4 * 2) - zero,
                       (int)code_at(columns, j / 4 * 8, j % 4 * 2 + 1) - zero);
#else
    // With 128 added no byte borrows from the next, and flipping the top bit takes it off again.
    return (decode_quad(columns, 0, j) + (KEEPS_ZEROS ? 0 : (128 - zero) * 0x01010101u)) ^ 0x80808080u;
#endif
}

INLINE void stage_weights(__local uint* weights, const HeldWeights* held, Columns columns, uint operand, uint k,
                          uint depth) {
    UNROLL for (int j = 0; j < HELD_VECTORS; ++j) columns.held[j] = held->words[j];
    SET_EXTRA(columns, held->extra, HELD_DEPTH(k, depth));
    uint words[8];
    UNROLL for (int j = 0; j < 8; ++j) words[j] =
        centred_word(columns, j, held_zero(&held->groups[j * STEP_PARTS / 8], columns));
    UNROLL for (int run = 0; run < 2; ++run) stage_run(weights, OWN_COLUMN, operand, run, WORDS_4(words + 4 * run));
    if (operand * OPERAND_DEPTH % 32 != 0) return;
    UNROLL for (int own = 0; own < STEP_PARTS; ++own) {
        const HeldGroup* group = &held->groups[own];
        const uint part = operand * OPERAND_DEPTH / PART_DEPTH + own;
        const uint first = HELD_DEPTH(k, depth) + own * PART_DEPTH;
        const float shift = KEEPS_ZEROS ? held_zero(group, columns) - 128 : held_offset(group, first);
        weights[WEIGHT_SCALES(part) + OWN_COLUMN] = as_uint(held_scale(group, first));
        if (KEEPS_SUMS) weights[WEIGHT_SHIFTS(part) + OWN_COLUMN] = as_uint(shift);
    }
}

#elif IS_PACKED

// A word has one depth of two columns. So two work-items share their columns, and each takes one run of both.
typedef struct {
    uint pairs[8];
} HeldWeights;

INLINE void fetch_weights(HeldWeights* held, Columns columns, uint k, uint depth) {
    columns.codes -= columns.lane % 2 * 2;
    __global const uint* pairs = CODES_AT(uint, columns, HELD_DEPTH(k, depth) + OWN_COLUMN % 2 * 8);
    UNROLL for (int i = 0; i < 8; ++i) held->pairs[i] = pairs[i * PACKED_COLUMNS / 2];
}

INLINE void stage_weights(__local uint* weights, const HeldWeights* held, Columns columns, uint operand, uint k,
                          uint depth) {
    // A half that was repeated past the end may be infinite, and its product with zero would be NaN.
    const uint8 pairs = k < depth ? WORDS_8(held->pairs) : (uint8)0;
    const uint first = OWN_COLUMN / 2 * 2;
    stage_run(weights, first, operand, OWN_COLUMN % 2, (pairs.even & 0xFFFFu) | pairs.odd << 16);
    stage_run(weights, first + 1, operand, OWN_COLUMN % 2, pairs.even >> 16 | (pairs.odd & 0xFFFF0000u));
}

#else

typedef struct {
    uint values[16];
} HeldWeights;

INLINE void fetch_weights(HeldWeights* held, Columns columns, uint k, uint depth) {
    UNROLL for (uint i = 0; i < 16; ++i) {
#if CASTS_WEIGHTS
        held->values[i] = k + i < depth ? as_uint(decode(columns, k, i)) : 0;
#else
        held->values[i] = k + i < depth ? columns.first[(k + i) * columns.depth_stride] : 0;
#endif
    }
}

INLINE void stage_weights(__local uint* weights, const HeldWeights* held, Columns columns, uint operand, uint k,
                          uint depth) {
    uint words[8];
    UNROLL for (int j = 0; j < 8; ++j) {
        const uint low = held->values[2 * j], high = held->values[2 * j + 1];
        words[j] = CASTS_WEIGHTS ? pack_halves(as_float(low), as_float(high)) : low | high << 16;
    }
    UNROLL for (int run = 0; run < 2; ++run) stage_run(weights, OWN_COLUMN, operand, run, WORDS_4(words + 4 * run));
}

#endif
