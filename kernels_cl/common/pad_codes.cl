// The prologue of an integer convolution. It writes the image as dense u8 with its channels last, and with the zero
// point as the padding around it and after the channels of each group.
//
// VEC          4 codes, or 16 where IS_DENSE
// IS_ONE_QUAD  whether a pixel is one quad, as that of a picture is
// IS_DENSE     whether the channels are neighbours and fill whole quads
#include "common/codes.cl"
#include "common/pixels.cl"

typedef struct {
    long depth, height, width;
    long z_lead, y_lead, x_lead;
    long group_channels, padded_channels;
} Source;

#if IS_ONE_QUAD
#define FOR_EACH_QUAD(c, x) const long c = 0;
#else
#define FOR_EACH_QUAD FOR_EACH_CHANNEL
#endif

__kernel void pad_codes(SPAN_PARAMS, __global const uchar* restrict input, View view, Source source, ZERO_PARAMS,
                        __global uchar* restrict output, Extent extent) {
    OPEN_LINE;
    const uchar zero = IMAGE_ZERO;
    const uchar flip = SIGNED_IMAGE ? 0x80 : 0;
    const long from_z = z - source.z_lead;
    const long from_y = y - source.y_lead;
    const bool has_line = from_z >= 0 && from_z < source.depth && from_y >= 0 && from_y < source.height;
    FOR_EACH_PIXEL(x) {
        const long from_x = x - source.x_lead;
        const bool is_inside = has_line && from_x >= 0 && from_x < source.width;
        const long from = pixel_offset(&view, image, from_z, from_y, from_x);
        __global uchar* to = output + (row * extent.size[1] + x) * extent.size[0];
        FOR_EACH_QUAD(c, x) {
#if IS_DENSE
            STORE_UNALIGNED(uchar, is_inside ? VLOAD(input + from + c) ^ flip : (VECTOR(uchar))zero, to + c);
#else
            const uint group = IS_ONE_QUAD ? 0 : (uint)c / (uint)source.padded_channels;
            const long within = c - group * source.padded_channels;
            const long first_code = from + (group * source.group_channels + within) * view.stride[0];
            uchar4 quad = zero;
            if (is_inside) quad.s0 = input[first_code] ^ flip;
            if (is_inside && within + 1 < source.group_channels) quad.s1 = input[first_code + view.stride[0]] ^ flip;
            if (is_inside && within + 2 < source.group_channels)
                quad.s2 = input[first_code + 2 * view.stride[0]] ^ flip;
            if (is_inside && within + 3 < source.group_channels)
                quad.s3 = input[first_code + 3 * view.stride[0]] ^ flip;
            *(__global uchar4*)(to + c) = quad;
#endif
        }
    }
}
