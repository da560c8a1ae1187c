// Stockham's fast Fourier transform, with any radices. Each pass goes from one of two buffers to the other, and makes
// each element by itself. So a work-item may take any span of a row, and the launches are the barriers.
// One that has whole rows runs all stages at once. The lanes of a vector are neighbouring rows.
//
// INPUT_TYPE  the element type of the signal
#include "common/spans.cl"
#include "common/storage.cl"

typedef struct {
    long length;
    long given;  // the elements of a row of the signal
    long signal_parts;
    long used;  // the elements that have a factor
    long before_parts;
    long after_parts;
    long blocks;  // of VEC rows
    long blocks_per_slot;
    long is_inverse;
    long mirrors;
} Sizes;

typedef struct {
    long loads;
    long done;  // the product of the earlier radices
    long first_pass;
    long end_pass;
    long stores;
} Stages;

INLINE int next_radix(int rest) {
    if (rest % 4 == 0) return 4;
    for (int factor = 2; factor * factor <= rest; ++factor) {
        if (rest % factor == 0) return factor;
    }
    return rest;
}

#define ELEMENT(buffer, index) (buffer + (long)(index) * 2 * VEC)

// Multiplies `real` and `imaginary` by one factor of a table.
#define SCALE_BY(table, view, parts, index)                                            \
    do {                                                                               \
        __global const float* factor = table + view.offset + (index) * view.stride[1]; \
        const vfloat real_part = real;                                                 \
        real *= factor[0];                                                             \
        if (parts == 2) real -= imaginary * factor[view.stride[0]];                    \
        imaginary *= factor[0];                                                        \
        if (parts == 2) imaginary += real_part * factor[view.stride[0]];               \
    } while (0)

// Joins `radix` transforms of `done` elements into each new one.
INLINE void make_pass(__global const float* from, __global float* to, __global const float* roots, float sign,
                      int length, int done, int radix, int first, int end) {
    const int joined = done * radix;
    const int spacing = length / radix;
    const int root_step = length / joined;
    int start = first / joined * done;
    int bin = first % joined;
    int old_bin = bin % done;
    for (int at = first; at < end; ++at) {
        __global const float* term = ELEMENT(from, start + old_bin);
        vfloat real = VLOAD(term), imaginary = VLOAD(term + VEC);
        int root = 0;
        NO_UNROLL for (int i = 1; i < radix; ++i) {
            term = ELEMENT(term, spacing);
            root += bin * root_step;
            root -= root >= length ? length : 0;
            const float cosine = roots[2 * root], sine = sign * roots[2 * root + 1];
            const vfloat x = VLOAD(term), y = VLOAD(term + VEC);
            real += x * cosine - y * sine;
            imaginary += x * sine + y * cosine;
        }
        VSTORE(real, ELEMENT(to, at));
        VSTORE(imaginary, ELEMENT(to, at) + VEC);
        if (++old_bin == done) old_bin = 0;
        if (++bin == joined) {
            bin = 0;
            start += done;
        }
    }
}

__kernel void dft(SPAN_PARAMS, Sizes sizes, __global const STORED(INPUT_TYPE) * signal, View signal_view,
                  __global const float* roots, View root_view, __global const float* before, View before_view,
                  __global const float* after, View after_view, __global float* buffers, __global float* output,
                  View output_view, Extent extent, Stages stages) {
    OPEN_SPAN(sizes.length);
    buffers = ELEMENT(buffers, 2 * row * sizes.length);
#define BUFFER(pass) ELEMENT(buffers, ((pass) & 1) * sizes.length)
    const long blocks_in_a_line = (extent.size[2] + VEC - 1) / VEC;
    const long end_block = SMALLER((row + 1) * sizes.blocks_per_slot, sizes.blocks);
    for (long block = row * sizes.blocks_per_slot; block < end_block; ++block) {
        const long line = divide_index(block, blocks_in_a_line);
        const long first_row = (block - line * blocks_in_a_line) * VEC;
        const int lanes = lanes_before(extent.size[2], first_row);

        const long source = offset_of(&extent, &signal_view, line, 3) + first_row * signal_view.stride[2];
        for (long at = first; stages.loads && at < end; ++at) {
            const bool is_mirrored = sizes.mirrors && 2 * at > sizes.used;
            const long place = is_mirrored ? sizes.used - at : at;
            vfloat real = 0, imaginary = 0;
            if (at < sizes.used && place < sizes.given) {
                __global const STORED(INPUT_TYPE)* element = signal + source + place * signal_view.stride[1];
                real = LOAD(INPUT_TYPE)(element, signal_view.stride[2], lanes);
                if (sizes.signal_parts == 2)
                    imaginary = LOAD(INPUT_TYPE)(element + signal_view.stride[0], signal_view.stride[2], lanes);
                if (is_mirrored) imaginary = -imaginary;
                SCALE_BY(before, before_view, sizes.before_parts, at);
            }
            VSTORE(real, ELEMENT(buffers, at));
            VSTORE(imaginary, ELEMENT(buffers, at) + VEC);
        }

        int done = stages.done;
        for (int pass = stages.first_pass; pass < stages.end_pass; ++pass) {
            const int radix = next_radix((int)sizes.length / done);
            make_pass(BUFFER(pass), BUFFER(pass + 1), roots + root_view.offset, sizes.is_inverse ? -1.0f : 1.0f,
                      sizes.length, done, radix, first, end);
            done *= radix;
        }

        const long target = offset_of(&extent, &output_view, line, 3) + first_row * output_view.stride[2];
        for (long at = first; stages.stores && at < SMALLER(end, extent.size[1]); ++at) {
            __global const float* result = ELEMENT(BUFFER(stages.end_pass), at);
            vfloat real = VLOAD(result), imaginary = VLOAD(result + VEC);
            SCALE_BY(after, after_view, sizes.after_parts, at);
            __global float* element = output + target + at * output_view.stride[1];
            store_f32(real, element, output_view.stride[2], lanes);
            if (extent.size[0] == 2)
                store_f32(imaginary, element + output_view.stride[0], output_view.stride[2], lanes);
        }
    }
}
