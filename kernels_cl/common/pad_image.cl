// The prologue of a convolution. It writes the image as dense f32 with its channels last, its padding in place, and
// its values rounded as a narrow device would round them.
//
// INPUT_TYPE        the element type of the image
// ACTIVATION_GROUP  the channels of a pixel that are rounded to codes with a shared scale, or 0. VEC is then 1
// FEW_CHANNELS      their number, defined where they are floats that need no rounding, and one vector is more than all
#include "common/pixels.cl"
#include "common/quantise.cl"
#include "common/storage.cl"

// Pixel i goes to lead + i * spread. A transposed convolution spreads its pixels by its stride.
typedef struct {
    long size;
    long lead;
    long spread;
} Placing;

typedef struct {
    Placing z, y, x;
} Placings;

// The pixel that goes to `place`, or -1.
INLINE long source_of(Placing axis, long place) {
    const long distance = place - axis.lead;
    const long source = axis.spread == 1 ? distance : divide_index(distance, axis.spread);
    return distance >= 0 && source < axis.size && source * axis.spread == distance ? source : -1;
}

INLINE vfloat load_source(TALLY_PARAM __global const STORED(INPUT_TYPE) * pixel, long stride, long channel,
                          long channels) {
    const vfloat x = LOAD(INPUT_TYPE)(pixel + channel * stride, stride, lanes_before(channels, channel));
#if ACTIVATION_GROUP > 0
    const long first = channel / ACTIVATION_GROUP * ACTIVATION_GROUP;
    int largest = 0;
    for (long c = first; c < SMALLER(first + ACTIVATION_GROUP, channels); ++c)
        largest = larger_magnitude(largest, LOAD(INPUT_TYPE)(pixel + c * stride, 1, 1));
    const float scale = group_scale(largest);
    return KEEL_SOURCE(0, KEEL_CODES(x, codes_of(x, scale)) * scale);
#else
    return KEEL_SOURCE(0, x);
#endif
}

__kernel void pad_image(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * restrict input, View view, Placings placings,
                        __global float* restrict output, Extent extent) {
    OPEN_LINE;
    const long channels = extent.size[0];
    const long from_z = source_of(placings.z, z);
    const long from_y = source_of(placings.y, y);
    FOR_EACH_PIXEL(x) {
        const long from_x = source_of(placings.x, x);
        const bool is_inside = from_z >= 0 && from_y >= 0 && from_x >= 0;
        const long from = pixel_offset(&view, image, from_z, from_y, from_x);
        __global float* to = output + (row * extent.size[1] + x) * channels;
#ifdef FEW_CHANNELS
        UNROLL for (int c = 0; c < FEW_CHANNELS; ++c) to[c] = is_inside ? input[from + c * view.stride[0]] : 0.0f;
#else
        FOR_EACH_CHANNEL(c, x) {
            const vfloat value = is_inside ? load_source(TALLY input + from, view.stride[0], c, channels) : (vfloat)0;
            store_f32(value, to + c, 1, lanes_before(channels, c));
        }
#endif
    }
}
