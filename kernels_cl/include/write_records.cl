// Turns activations into the records of include/records.cl.
//
// INPUT_TYPE        the element type of the activations
// ACTIVATION_GROUP  activations that share a scale: a multiple of BLOCK. VEC is 8 or 16
#include "include/quantise.cl"
#include "include/records.cl"
#include "include/storage.cl"

INLINE void write_codes(vint codes, RECORD_SPACE uint* words) {
#if WIDE_CODES
    vstore4(as_uint4(convert_short8(codes.s02134657)), 0, words);
#elif VEC == 16
    vstore4(as_uint4(convert_char16(codes)), 0, words);
#else
    vstore2(as_uint2(convert_char8(codes)), 0, words);
#endif
}

INLINE void write_block(const vfloat* x, float scale, RECORD_SPACE uint* record) {
    vfloat sum = 0;
    for (int i = 0; i < BLOCK / VEC; ++i) {
        const vfloat codes = codes_of(x[i], scale);
        write_codes(to_vint(codes), record + i * VEC / 4 * WORDS_PER_QUAD);
        sum += codes;
    }
    record[CODE_WORDS] = as_uint(scale);
    record[CODE_WORDS + 1] = as_uint(FOLD_LANES(PLUS, sum));
}

// Quantises the depths from `first` to `end` of one row, whose first record is at `records`.
INLINE void write_records(__global const STORED(INPUT_TYPE) * input, long stride, int depth, int padded_depth,
                          long first, long end, RECORD_SPACE uint* records) {
    NO_UNROLL for (long k = first; k < SMALLER(end, padded_depth); k += ACTIVATION_GROUP) {
        vfloat x[ACTIVATION_GROUP / VEC];
        if (stride == 1 && k + ACTIVATION_GROUP <= depth) {
            UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) x[i] =
                LOAD(INPUT_TYPE)(input + k + i * VEC, 1, VEC);
        } else {
            NO_UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) {
                const int lanes = lanes_before(depth, k + i * VEC);
                x[i] = lanes > 0
                           ? first_lanes(LOAD(INPUT_TYPE)(input + (k + i * VEC) * stride, stride, lanes), lanes, 0)
                           : (vfloat)0;
            }
        }
        vint largest = 0;
        for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) largest = larger_magnitude(largest, KEEL_SOURCE(0, x[i]));
        const float scale = group_scale(largest);
        for (int done = 0; done < ACTIVATION_GROUP && k + done < padded_depth; done += BLOCK) {
            write_block(x + done / VEC, scale, records + (k + done) / BLOCK * BLOCK_WORDS);
        }
    }
}
