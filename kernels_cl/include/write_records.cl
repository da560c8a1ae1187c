// Turns activations into the records of include/records.cl.
//
// ACTIVATION_GROUP  activations that share a scale: a multiple of BLOCK
#include "include/quantise.cl"
#include "include/records.cl"
#include "include/source.cl"

// Writes the codes from place `at` of a block on.
INLINE void write_codes(vint codes, RECORD_SPACE uint* record, int at) {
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

INLINE void write_block(TALLY_PARAM const vfloat* x, float scale, RECORD_SPACE uint* record) {
    vfloat sum = 0;
    for (int i = 0; i < BLOCK / VEC; ++i) {
#if HALF_CODES
        VECTOR(vstore_half)(x[i] / scale, i, (RECORD_SPACE half*)record);
#else
        const vfloat codes = KEEL_CODES(x[i], codes_of(x[i], scale));
        write_codes(to_vint(codes), record, i * VEC);
        sum += codes;
#endif
    }
    record[CODE_WORDS] = as_uint(scale);
    record[CODE_WORDS + 1] = as_uint(FOLD_LANES(PLUS, sum));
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
        for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) largest = larger_magnitude(largest, KEEL_SOURCE(0, x[i]));
        const float scale = HALF_CODES ? half_scale(largest) : group_scale(largest);
        for (int done = 0; done < ACTIVATION_GROUP && k + done < padded_depth; done += BLOCK) {
            write_block(TALLY x + done / VEC, scale, records + (k + done) / BLOCK * BLOCK_WORDS);
        }
    }
}
