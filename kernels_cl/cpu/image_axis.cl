// One axis of a convolution that reads its image where it lies, and so must find the padding itself.
#include "common/vector.cl"

typedef struct {
    long size;  // of the image
    long taps;
    long stride;
    long dilation;
    long pad;
} ImageAxis;

// The pixel that a tap of an output reads. It may lie in the padding.
INLINE long place_of(ImageAxis axis, long output, long tap) {
    return output * axis.stride + tap * axis.dilation - axis.pad;
}

INLINE bool is_inside(ImageAxis axis, long place) {
    return (ulong)place < (ulong)axis.size;
}
