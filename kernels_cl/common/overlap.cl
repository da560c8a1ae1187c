// Boxes, and their intersection over union. A lane holds one box.
//
// ROTATED  whether a box is a centre, a size and an angle, and not two corners
#include "common/view.cl"

// Corners are x0, y0, x1, y1. A rotated box is its centre, half its size, and the cosine and sine of its angle.
#define BOX_FLOATS (ROTATED ? 6 : 4)
typedef struct {
    vfloat at[BOX_FLOATS];
} Box;

// `box_view` leaves out the axis of the boxes, along which `box_stride` steps.
#define BOX_PARAMS                                                                                              \
    __global const float *boxes, View box_view, long box_stride, __global const float *scores, View score_view, \
        __global float *output, View output_view, Extent extent, __global float *scratch, float margin,         \
        int needs_contact, float spread

// Every lane gets the same box.
INLINE Box load_box(__global const float* numbers, long stride) {
    Box box;
    UNROLL for (int i = 0; i < 4; ++i) box.at[i] = numbers[i * stride] * (ROTATED && i >= 2 ? 0.5f : 1.0f);
#if ROTATED
    // Mesa cannot link sin and cos for a Mali, and NVIDIA's take scratch memory.
    box.at[4] = cospi(numbers[4 * stride] * M_1_PI_F);
    box.at[5] = sinpi(numbers[4 * stride] * M_1_PI_F);
#endif
    return box;
}

// A GPU's division may be off in its last bits, which would decide an overlap that equals the threshold.
INLINE vfloat quotient(vfloat a, vfloat b) {
    const vfloat rough = a / b;
#ifdef FOR_GPU
    return rough + fma(-rough, b, a) / b;
#else
    return rough;
#endif
}

#if ROTATED
INLINE vfloat within(vfloat x, vfloat low, vfloat high) {
    return x > low ? SMALLER(x, high) : low;
}

// The signed area between an edge and the x axis, as far as it lies within `width` and `height` of the origin.
INLINE vfloat area_under(vfloat x0, vfloat y0, vfloat x1, vfloat y1, vfloat width, vfloat height) {
    const vfloat left = within(x0, -width, width);
    const vfloat right = within(x1, -width, width);
    const vfloat start = y0 + (y1 - y0) * within((left - x0) / (x1 - x0), 0, 1);
    const vfloat end = y0 + (y1 - y0) * within((right - x0) / (x1 - x0), 0, 1);
    // Cut to the height, the edge is level, then slopes, and is then level again.
    const vfloat low = within(start, -height, height);
    const vfloat high = within(end, -height, height);
    const vfloat middle = within((0.5f * (low + high) - start) / (end - start), 0, 1);
    return (right - left) * (high + (low - high) * middle);
}

// Goes round `b` in the frame of `a`. This needs no list of points, and edges that coincide are no special case.
INLINE vfloat overlap_of(Box a, Box b, float margin, int needs_contact) {
    const vfloat x = (b.at[0] - a.at[0]) * a.at[4] + (b.at[1] - a.at[1]) * a.at[5];
    const vfloat y = (b.at[1] - a.at[1]) * a.at[4] - (b.at[0] - a.at[0]) * a.at[5];
    const vfloat cosine = b.at[4] * a.at[4] + b.at[5] * a.at[5];
    const vfloat sine = b.at[5] * a.at[4] - b.at[4] * a.at[5];
    vfloat xs[4], ys[4];
    UNROLL for (int i = 0; i < 4; ++i) {
        const vfloat along = i < 2 ? b.at[2] : -b.at[2];
        const vfloat across = i % 3 == 0 ? b.at[3] : -b.at[3];
        xs[i] = x + along * cosine - across * sine;
        ys[i] = y + along * sine + across * cosine;
    }
    vfloat shared = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
        shared += area_under(xs[i], ys[i], xs[(i + 1) % 4], ys[(i + 1) % 4], a.at[2], a.at[3]);
    }
    // Boxes that an axis of either parts must give exactly 0, whatever the sum has rounded to.
    const vfloat c = magnitude(cosine), s = magnitude(sine);
    const vint meet = magnitude(x) < a.at[2] + b.at[2] * c + b.at[3] * s &&
                      magnitude(y) < a.at[3] + b.at[2] * s + b.at[3] * c &&
                      magnitude(x * cosine + y * sine) < b.at[2] + a.at[2] * c + a.at[3] * s &&
                      magnitude(y * cosine - x * sine) < b.at[3] + a.at[2] * s + a.at[3] * c;
    const vfloat ratio = quotient(shared, 4 * (a.at[2] * a.at[3] + b.at[2] * b.at[3]) - shared);
    return meet && a.at[2] > 0 && a.at[3] > 0 && b.at[2] > 0 && b.at[3] > 0 && ratio > 0 ? ratio : (vfloat)0;
}
#else
INLINE vfloat overlap_of(Box a, Box b, float margin, int needs_contact) {
#pragma OPENCL FP_CONTRACT OFF
    const vfloat width = SMALLER(a.at[2], b.at[2]) - LARGER(a.at[0], b.at[0]);
    const vfloat height = SMALLER(a.at[3], b.at[3]) - LARGER(a.at[1], b.at[1]);
    const vfloat shared = (width + margin) * (height + margin);
    const vfloat first = (a.at[2] - a.at[0] + margin) * (a.at[3] - a.at[1] + margin);
    const vfloat second = (b.at[2] - b.at[0] + margin) * (b.at[3] - b.at[1] + margin);
    const vfloat ratio = quotient(shared, first + second - shared);
    return SMALLER(width, height) >= (needs_contact ? 0 : -margin) && ratio > 0 ? ratio : (vfloat)0;
}
#endif
