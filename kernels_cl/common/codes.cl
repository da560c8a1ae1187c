// What the kernels of an integer convolution share. They multiply unsigned codes of the image by signed codes of the
// filters, a quad at a time, and take the zero points out of each sum at the end.
//
// ZERO_TYPE    the element type of the image's zero point
// SIGNED_IMAGE whether the image is i8. pad_codes then flips the top bit of each code
#include "common/storage.cl"
#include "common/view.cl"

#define TOP_BITS 0x80808080u
#define ONES 0x01010101u

#define ZERO_PARAMS __global const STORED(ZERO_TYPE) * zero_point, long zero_offset
#define IMAGE_ZERO ((int)zero_point[zero_offset] + (SIGNED_IMAGE ? 128 : 0))

// In quads. A patch is runs of neighbouring quads, in a box of `width` by `height` by any depth.
typedef struct {
    long quads;
    long run, width, height;
    long x_step, y_step, z_step;
    long group_quads;
    long group_columns;
} Patch;

// `pixel_view` gives the first quad of each output pixel's patch.
#define IMAGE_PARAMS __global const uint *restrict image, View pixel_view, Extent pixels, Patch patch, ZERO_PARAMS
#define PATCH_START(pixel) offset_of(&pixels, &pixel_view, pixel, 0)

// Where a quad of a patch lies, from the patch's start.
INLINE int place_of(const Patch* patch, uint quad) {
    const uint run = quad / (uint)patch->run;
    const uint line = run / (uint)patch->width;
    const uint plane = line / (uint)patch->height;
    return quad - run * (uint)patch->run + (run - line * (uint)patch->width) * (uint)patch->x_step +
           (line - plane * (uint)patch->height) * (uint)patch->y_step + plane * (uint)patch->z_step;
}
