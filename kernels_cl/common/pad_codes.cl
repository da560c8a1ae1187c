// The prologue of an integer convolution. It writes the image as dense u8 with its channels last, and with the zero
// point as the padding around it and after the channels of each group.
//
// VEC       4 or 16 codes
// IS_DENSE  whether the channels are neighbours and fill whole quads
#include "common/codes.cl"
#include "common/pixels.cl"

typedef struct {
    long depth, height, width;
    long z_lead, y_lead, x_lead;
    long group_channels, padded_channels;
} Source;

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
        FOR_EACH_CHANNEL(c, x) {
#if IS_DENSE
            VSTORE(is_inside ? VLOAD(input + from + c) ^ flip : (VECTOR(uchar))zero, to + c);
#else
            const uint group = c < source.padded_channels ? 0 : (uint)c / (uint)source.padded_channels;
            const long within = c - group * source.padded_channels;
            UNROLL for (int i = 0; i < VEC; ++i) {
                const long at = from + (group * source.group_channels + within + i) * view.stride[0];
                to[c + i] = is_inside && within + i < source.group_channels ? input[at] ^ flip : zero;
            }
#endif
        }
    }
}
