// The rotary embedding, and the write into a KV cache. The first part is rotated, and a second one is only stored.
//
// OUTPUT_TYPE, QUANTISES  the element type of the output, and whether it is the blocks of common/cache_rows.cl
// BLOCK_TYPE              defined where the output is one of ggml's types, as formats/write_block.cl says
// INDEX_TYPE              defined where an index moves each row: as it is written under INDEXES_OUTPUT, else as it is
// read
//
// `extent` is that of one part, which has `part_rows` rows. What is missing is passed as the first part.
#include "common/cache_rows.cl"
#include "common/index.cl"
#include "common/quantise.cl"
#include "common/rotation.cl"
#include "common/spans.cl"
#include "common/view.cl"
#ifdef BLOCK_TYPE
#include "formats/write_block.cl"
#endif

// A GPU keeps a block's values in registers only if each index is a constant, and Mesa unrolls no loop this long.
#if defined(FOR_GPU) && VEC == 1
#define TWICE(DO, i) DO(i) DO(i + 1)
#define EIGHT_TIMES(DO, i) TWICE(DO, i) TWICE(DO, i + 2) TWICE(DO, i + 4) TWICE(DO, i + 6)
#define FOR_EACH_VECTOR_OF_BLOCK(DO) EIGHT_TIMES(DO, 0) EIGHT_TIMES(DO, 8) EIGHT_TIMES(DO, 16) EIGHT_TIMES(DO, 24)
#else
#define FOR_EACH_VECTOR_OF_BLOCK(DO) NO_UNROLL for (int i = 0; i < CACHE_BLOCK / VEC; ++i) DO(i)
#endif

#ifdef INDEX_TYPE
#define INDEX_PARAMS                                                                                  \
    , __global const STORED(INDEX_TYPE) * indices, View index_view, long axis_size, long axis_stride, \
        __global int *fault, int step
#else
#define INDEX_PARAMS
#endif

__kernel void rope(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * rotated, View rotated_view,
                   __global const STORED(INPUT_TYPE) * plain, View plain_view, __global const float* cos, View cos_view,
                   __global const float* sin, View sin_view, int rotated_length, __global STORED(OUTPUT_TYPE) * output,
                   View output_view, Extent extent, long part_rows, long part_stride INDEX_PARAMS) {
    OPEN_SPAN(extent.size[0]);
    const bool is_plain = row >= part_rows;
    const long own_row = is_plain ? row - part_rows : row;
    __global const STORED(INPUT_TYPE)* x = is_plain ? plain + offset_of(&extent, &plain_view, own_row, 1)
                                                    : rotated + offset_of(&extent, &rotated_view, own_row, 1);
    const long stride = is_plain ? plain_view.stride[0] : rotated_view.stride[0];
    const Rotation rotation = {cos + offset_of(&extent, &cos_view, own_row, 1), cos_view.stride[0],
                               sin + offset_of(&extent, &sin_view, own_row, 1), sin_view.stride[0],
                               is_plain ? 0 : rotated_length};
    output += offset_of(&extent, &output_view, own_row, 1) + (is_plain ? part_stride : 0);

#ifdef INDEX_TYPE
    // A write never counts from the end: it would overwrite a row in silence.
    const long given = indices[offset_of(&extent, &index_view, own_row, 1)];
    const long index = checked_index(INDEXES_OUTPUT && given < 0 ? axis_size : given, axis_size, fault, step);
    if (index < 0) return;
    output += INDEXES_OUTPUT ? index * axis_stride : 0;
    x += INDEXES_OUTPUT ? 0 : index * axis_stride;
#endif

#ifdef BLOCK_TYPE
    for (int at = first; at < end; at += CACHE_BLOCK) {
        float values[CACHE_BLOCK];
#define READ_VALUES(i) \
    VSTORE(KEEL_STORE(0, read_rotated(x, stride, &rotation, at + (i) * VEC, VEC)), values + (i) * VEC);
        FOR_EACH_VECTOR_OF_BLOCK(READ_VALUES)
        write_block(values, output + at / CACHE_BLOCK * FORMAT(bytes));
    }
#elif QUANTISES
    for (int at = first; at < end; at += CACHE_BLOCK) {
        vfloat values[CACHE_BLOCK / VEC];
        vint largest = 0;
#define READ_VALUES(i)                                                                                                \
    {                                                                                                                 \
        const int count = lanes_before(end, at + (i) * VEC);                                                          \
        values[i] = count > 0 ? KEEL_STORE(0, read_rotated(x, stride, &rotation, at + (i) * VEC, count)) : (vfloat)0; \
        largest = larger_magnitude(largest, values[i]);                                                               \
    }
        FOR_EACH_VECTOR_OF_BLOCK(READ_VALUES)
        __global char* block = output + at / CACHE_BLOCK * CACHE_BLOCK_BYTES;
        const float scale = group_scale(largest);
        *(__global float*)block = scale;
        for (int i = 0; i < CACHE_BLOCK / VEC; ++i)
            VSTORE(VECTOR(convert_char)(codes_of(values[i], scale)), block + 4 + i * VEC);
    }
#else
    for (int at = first; at < end; at += VEC) {
        const int count = lanes_before(end, at);
        STORE(OUTPUT_TYPE)(KEEL_STORE(0, read_rotated(x, stride, &rotation, at, count)),
                           output + at * output_view.stride[0], output_view.stride[0], count);
    }
#endif
}
