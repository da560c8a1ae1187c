// The maximum, its index, or the mean of each window of an image. Vectors lie along the channels.
//
// INPUT_TYPE, OUTPUT_TYPE  element types
// MEAN                     the mean, and not the maximum
// INDEX                    the index of the maximum, by the strides of `index_view`. VEC is then 1
// CODE, LOWEST_CODE        for the maximum of 8-bit integers: their type in C, and its least value
#include "common/pixels.cl"
#include "common/scalar_ops.cl"
#include "common/storage.cl"

typedef struct {
    long size;
    long taps;
    long stride;
    long dilation;
    long pad_begin;
    long counts_pads;
} WindowAxis;

typedef struct {
    WindowAxis z, y, x;
} Window;

// The taps of one output that read the image are at first, first + dilation and so on, before `end`.
typedef struct {
    long first;
    long end;
    long counted;
} Taps;

INLINE long taps_before(WindowAxis axis, long start, long bound) {
    const long distance = LARGER(bound - start, 0);
    return SMALLER(axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation, axis.taps);
}

INLINE Taps taps_of(WindowAxis axis, long place) {
    const long start = place * axis.stride - axis.pad_begin;
    const long first = taps_before(axis, start, 0);
    const long end = taps_before(axis, start, axis.size);
    const Taps taps = {start + first * axis.dilation, start + end * axis.dilation,
                       axis.counts_pads ? axis.taps : end - first};
    return taps;
}

#define FOR_TAPS(at, axis) NO_UNROLL for (long at = axis##_taps.first; at < axis##_taps.end; at += window.axis.dilation)
#define JOIN(total, value) (MEAN ? total + value : op_maximum(total, value))
#define STRIPS 4
#define FOR_STRIPS(v) UNROLL for (int v = 0; v < STRIPS; ++v)

__kernel void pooling(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * input, View view, Window window, View index_view,
                      __global STORED(OUTPUT_TYPE) * output, View output_view, Extent extent) {
    OPEN_LINE;
    const Taps z_taps = taps_of(window.z, z);
    const Taps y_taps = taps_of(window.y, y);
    FOR_EACH_PIXEL(x) {
        const Taps x_taps = taps_of(window.x, x);
        const bool is_empty = z_taps.first >= z_taps.end || y_taps.first >= y_taps.end || x_taps.first >= x_taps.end;
        const float count = LARGER(z_taps.counted * y_taps.counted * x_taps.counted, 1);
        FOR_EACH_CHANNEL(c, x) {
            const int lanes = lanes_before(extent.size[0], c);
            const long place = pixel_offset(&output_view, image, z, y, x) + c * output_view.stride[0];
#if defined(LOWEST_CODE) && VEC > 1
            if (view.stride[0] == 1 && output_view.stride[0] == 1 && lanes == VEC) {
                VECTOR(CODE) largest = LOWEST_CODE;
                FOR_TAPS(k, z) FOR_TAPS(j, y) FOR_TAPS(i, x) {
                    const VECTOR(CODE) codes = VLOAD(input + pixel_offset(&view, image, k, j, i) + c);
                    largest = LARGER(largest, codes);
                }
                STORE_UNALIGNED(CODE, largest, output + place);
                continue;
            }
#elif VEC > 1
            // Several vectors share the walk over the taps, and need not wait for each other.
            if (view.stride[0] == 1 && output_view.stride[0] == 1 && !is_empty &&
                c + STRIPS * VEC <= SMALLER((end - x * vectors) * VEC, extent.size[0])) {
                vfloat totals[STRIPS];
                FOR_STRIPS(v) totals[v] = MEAN ? 0.0f : -INFINITY;
                FOR_TAPS(k, z) FOR_TAPS(j, y) FOR_TAPS(i, x) FOR_STRIPS(v) {
                    const long at = pixel_offset(&view, image, k, j, i) + c + v * VEC;
                    const vfloat value = to_vfloat(LOAD(INPUT_TYPE)(input + at, 1, VEC));
                    totals[v] = JOIN(totals[v], value);
                }
                FOR_STRIPS(v) {
                    const vfloat result = KEEL_STORE(0, MEAN ? totals[v] / count : totals[v]);
                    STORE(OUTPUT_TYPE)(result, output + place + v * VEC, 1, VEC);
                }
                c += (STRIPS - 1) * VEC;
                continue;
            }
#endif
            vfloat total = MEAN ? 0.0f : is_empty ? -FLT_MAX : -INFINITY;
            long index = -1;
            FOR_TAPS(k, z) FOR_TAPS(j, y) FOR_TAPS(i, x) {
                const long at = pixel_offset(&view, image, k, j, i) + c * view.stride[0];
                const vfloat value = to_vfloat(LOAD(INPUT_TYPE)(input + at, view.stride[0], lanes));
#if INDEX
                if (index < 0 || value > total || (isnan(value) && !isnan(total)))
                    index = pixel_offset(&index_view, image, k, j, i) + c * index_view.stride[0];
#endif
                total = JOIN(total, value);
            }
#if INDEX
            const long result = LARGER(index, 0);
#elif defined(LOWEST_CODE)
            const vlong result = float_to_short(total, LOWEST_CODE, LOWEST_CODE + 255);
#else
            const vfloat result = KEEL_STORE(0, MEAN ? total / count : total);
#endif
            STORE(OUTPUT_TYPE)(result, output + place, output_view.stride[0], lanes);
        }
    }
}
