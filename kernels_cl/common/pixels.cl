// How kernels walk an output image [B, D, H, W, C]: a span is a run of the vectors of channels in one line of pixels.
#include "common/spans.cl"
#include "common/view.cl"

// Gives `image`, `z` and `y` of the line.
#define OPEN_LINE                                           \
    const long vectors = (extent.size[0] + VEC - 1) / VEC;  \
    OPEN_SPAN(extent.size[1] * vectors);                    \
    const long plane = divide_index(row, extent.size[2]);   \
    const long image = divide_index(plane, extent.size[3]); \
    const long y = row - plane * extent.size[2];            \
    const long z = plane - image * extent.size[3]

#define FOR_EACH_PIXEL(x) for (long x = divide_index(first, vectors); x * vectors < end; ++x)
#define FOR_EACH_CHANNEL(c, x) \
    for (long c = LARGER(first - x * vectors, 0) * VEC; c < SMALLER(end - x * vectors, vectors) * VEC; c += VEC)

INLINE long pixel_offset(const View* view, long image, long z, long y, long x) {
    return view->offset + image * view->stride[4] + z * view->stride[3] + y * view->stride[2] + x * view->stride[1];
}
