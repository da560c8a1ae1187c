// The prologue of an integer matmul: it turns rows of activations into the records of include/records.cl.
//
// INPUT_TYPE        the element type of the activations
// ACTIVATION_GROUP  activations that share a scale: a multiple of BLOCK. VEC is 8
//
// The launch is (spans of groups, rows with their padding, batch). `extent` is that of the input.
#include "include/quantise.cl"
#include "include/records.cl"
#include "include/storage.cl"
#include "include/view.cl"

INLINE void write_codes(vint codes, __global uint* words) {
#if WIDE_CODES
    vstore4(as_uint4(convert_short8(codes.s02134657)), 0, words);
#else
    vstore2(as_uint2(convert_char8(codes)), 0, words);
#endif
}

INLINE void write_block(const vfloat* x, float scale, __global uint* record) {
    vfloat sum = 0;
    for (int i = 0; i < BLOCK / VEC; ++i) {
        const vfloat codes = codes_of(x[i], scale);
        write_codes(to_vint(codes), record + i * 2 * WORDS_PER_QUAD);
        sum += codes;
    }
    record[CODE_WORDS] = as_uint(scale);
    record[CODE_WORDS + 1] = as_uint(FOLD_LANES(PLUS, sum));
}

__kernel void quantise_rows(__global const STORED(INPUT_TYPE) * restrict input, View view, Extent extent,
                            __global uint* restrict records, int padded_depth, int span) {
    const long row = get_global_id(1);
    const long batch = get_global_id(2);
    const int depth = extent.size[0];
    const long stride = view.stride[0];
    input += offset_of(&extent, &view, batch, 2) + SMALLER(row, extent.size[1] - 1) * view.stride[1];
    records += tile_records(batch, row / RECORD_ROWS, extent.size[1], padded_depth) + row % RECORD_ROWS * RECORD_WORDS;

    const long first = (long)get_global_id(0) * span;
    for (long k = first; k < SMALLER(first + span, padded_depth); k += ACTIVATION_GROUP) {
        vfloat x[ACTIVATION_GROUP / VEC];
        if (stride == 1 && k + ACTIVATION_GROUP <= depth) {
            UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) x[i] = LOAD(INPUT_TYPE)(input + k + i * VEC, 1, VEC);
        } else {
            NO_UNROLL for (int i = 0; i < ACTIVATION_GROUP / VEC; ++i) {
                const int lanes = lanes_before(depth, k + i * VEC);
                x[i] = lanes > 0 ? first_lanes(LOAD(INPUT_TYPE)(input + (k + i * VEC) * stride, stride, lanes), lanes, 0) : (vfloat)0;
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
