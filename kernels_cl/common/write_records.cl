// Turns activations into the records of common/records.cl.
//
// ACTIVATION_GROUP  activations that share a scale: a multiple of BLOCK
// REFINES_ALL       defined where every group is refined, and not only those with outliers
#include "common/quantise.cl"
#include "common/records.cl"
#include "common/source.cl"

// PoCL unrolls no loop by itself.
#if defined(FOR_GPU) || ACTIVATION_GROUP > 32
#define FOR_VECTORS_OF(length, i) for (int i = 0; i < (length) / VEC; ++i)
#else
#define FOR_VECTORS_OF(length, i) UNROLL for (int i = 0; i < (length) / VEC; ++i)
#endif

// Writes the codes from place `at` of a block on.
INLINE void write_codes(vint codes, RECORD_SPACE uint* record, int at) {
    if (CODE_BIAS != 0) codes ^= -CODE_BIAS;
#if VEC == 1
    ((RECORD_SPACE char*)record)[at] = codes;
#elif WIDE_CODES
    vstore4(as_uint4(convert_short8(codes.s02134657)), 0, record + at / 2);
#elif VEC == 16
    vstore4(as_uint4(convert_char16(codes)), 0, record + at / 4);
#else
    vstore2(as_uint2(convert_char8(codes)), 0, record + at / 4);
#endif
}

// What ends a record, from the terms of its vectors of codes.
#if defined(CENTRED) && WIDE_CODES
typedef uint4 Terms;
#define terms_of(codes) as_uint4(to_vint(codes).even* to_vint(codes).odd)
#define last_word(terms) FOLD_4(PLUS, terms)
#else
typedef vfloat Terms;
#define terms_of(codes) (codes)
#define last_word(terms) (CODE_BIAS != 0 ? 0 : as_uint(FOLD_LANES(PLUS, terms)))
#endif

// Whether half or more of the values that are not zero lie under 1/32 of the largest, where a code has two bits left.
INLINE bool has_outliers(const vfloat x[ACTIVATION_GROUP / VEC], vint largest) {
    const float bound = as_float(FOLD_LANES(LARGER, largest)) * 0x1p-5f;
    vint votes = 0;
    FOR_VECTORS_OF(ACTIVATION_GROUP, i)
    votes += x[i] == 0.0f ? (vint)0 : magnitude(x[i]) < bound ? (vint)1 : (vint)-1;
    return FOLD_LANES(PLUS, votes) >= 0;
}

#ifdef REFINES_ALL
#define NEEDS_REFINING(x, largest) true
#else
#define NEEDS_REFINING(x, largest) (REFINES && has_outliers(x, largest))
#endif

// The codes change their signs with the scale, so a kernel multiplies by it as by any other.
INLINE void write_refined_block(TALLY_PARAM const vfloat* x, float scale, RECORD_SPACE uint* record, long plane) {
    const float steps = 1 << REMAINDER_BITS;
    Terms sum = 0;
    for (int i = 0; i < BLOCK / VEC; ++i) {
        const vfloat codes = -KEEL_CODES(x[i], codes_within(x[i], scale, LARGEST_CODE * steps));
        const vfloat high = WIDE_CODES ? codes : nearest_whole(codes * (1 / steps));
        write_codes(to_vint(high), record, i * VEC);
        if (HAS_REMAINDERS) write_codes(to_vint(codes - high * steps), record + plane, i * VEC);
        sum += terms_of(codes);
    }
    record[CODE_WORDS] = as_uint(-scale);
    record[CODE_WORDS + 1] = last_word(sum);
}

INLINE void write_block(TALLY_PARAM const vfloat* x, float scale, RECORD_SPACE uint* record, long plane) {
    Terms sum = 0;
    FOR_VECTORS_OF(BLOCK, i) {
        const vfloat codes = KEEL_CODES(x[i], codes_of(x[i], scale));
        write_codes(to_vint(codes), record, i * VEC);
#ifndef FOR_PANEL
        if (HAS_REMAINDERS) write_codes(0, record + plane, i * VEC);
#endif
        sum += terms_of(codes);
    }
    record[CODE_WORDS] = as_uint(scale);
    record[CODE_WORDS + 1] = last_word(sum);
}

// Quantises the depths from `first` to `end` of one row, whose first record is at `records`.
INLINE void write_records(TALLY_PARAM const Source* source, int depth, int padded_depth, long first, long end,
                          RECORD_SPACE uint* records) {
    NO_UNROLL for (long k = first; k < SMALLER(end, padded_depth); k += ACTIVATION_GROUP) {
        vfloat x[ACTIVATION_GROUP / VEC];
        if (source->stride == 1 && k + ACTIVATION_GROUP <= depth) {
            UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) x[i] = read_source(source, k + i * VEC, VEC, true);
        } else {
            NO_UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) {
                const int lanes = lanes_before(depth, k + i * VEC);
                x[i] = lanes > 0 ? read_source(source, k + i * VEC, lanes, false) : (vfloat)0;
            }
        }
        vint largest = 0;
        FOR_VECTORS_OF(ACTIVATION_GROUP, i) largest = larger_magnitude(largest, KEEL_SOURCE(0, x[i]));
        const float scale = group_scale(largest);
        const float fine_scale = scale * (1.0f / (1 << REMAINDER_BITS));
        const bool is_refined = NEEDS_REFINING(x, largest) && fine_scale >= FLT_MIN;
        for (int done = 0; done < ACTIVATION_GROUP && k + done < padded_depth; done += BLOCK) {
            RECORD_SPACE uint* record = records + (k + done) / BLOCK * BLOCK_WORDS;
            if (is_refined) {
                write_refined_block(TALLY x + done / VEC, fine_scale, record, plane_words(padded_depth));
            } else {
                write_block(TALLY x + done / VEC, scale, record, plane_words(padded_depth));
            }
        }
    }
}
