// Samples an image at the points of a grid. A work-item takes a run of the channels of one output pixel, so it finds
// its taps once. The output comes as [N, Ho, Wo, C], and VEC is 1.
//
// INPUT_TYPE, GRID_TYPE  element types. The output's parameters are those of common/output.cl
// TAPS                   along each axis: 1 is nearest, 2 bilinear and 4 bicubic
#include "common/output.cl"
#include "common/spans.cl"

// As in kernel_selector/kinds/grid_sample.hpp.
#define PAD_ZEROS 0
#define PAD_BORDER 1
#define PAD_REFLECTION 2
#define FARTHEST 0x1p62f

// The pixel that a tap reads, or -1 for a zero.
INLINE long padded_index(long index, long size, int padding, int aligned) {
    if ((ulong)index < (ulong)size) return index;
    if (padding == PAD_ZEROS) return -1;
    if (padding == PAD_BORDER) return index < 0 ? 0 : size - 1;
    // A mirror at the edge repeats the outer pixel, and one at its centre does not.
    const long repeated = aligned ? 0 : 1;
    const long period = LARGER(2 * (size - 1 + repeated), 1);
    const long ahead = index < 0 ? -index - repeated : index;
    const long phase = ahead - divide_index(ahead, period) * period;
    return phase < size ? phase : period - repeated - phase;
}

// A fused multiply-add would round otherwise than the host does, and could choose another nearest pixel.
INLINE float position_of(float coordinate, long size, int aligned) {
#pragma OPENCL FP_CONTRACT OFF
    return (aligned ? (coordinate + 1) * (float)(size - 1) : (coordinate + 1) * (float)size - 1) * 0.5f;
}

// Gives false where the coordinate has no pixel. The indices are safe to read even then.
INLINE bool find_taps(float coordinate, long size, int padding, int aligned, long* indices, float* weights) {
    const float exact = position_of(coordinate, size, aligned);
    const float position = exact > -FARTHEST ? SMALLER(exact, FARTHEST) : -FARTHEST;
    const float whole = TAPS == 1 ? rint(position) : floor(position);
#if TAPS == 1
    weights[0] = 1;
#else
    const float after = position - whole;
    const float before = 1 - after;
#if TAPS == 2
    weights[0] = before;
    weights[1] = after;
#else
    // Keys' cubic, with a = -0.75.
    weights[0] = -0.75f * after * before * before;
    weights[1] = (1.25f * after - 2.25f) * after * after + 1;
    weights[2] = (1.25f * before - 2.25f) * before * before + 1;
    weights[3] = -0.75f * before * after * after;
#endif
#endif
    UNROLL for (int tap = 0; tap < TAPS; ++tap) {
        indices[tap] = padded_index((long)whole - (TAPS - 1) / 2 + tap, size, padding, aligned);
    }
    return padding == PAD_REFLECTION ? fabs(exact) < FARTHEST : exact == exact;
}

__kernel void grid_sample(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                          __global const STORED(GRID_TYPE) * grid, View grid_view, long height, long width, int padding,
                          int aligned, OUTPUT_PARAMS) {
    OPEN_SPAN(extent.size[0]);
    SEEK_OUTPUT(row, 1)
    grid += offset_of(&extent, &grid_view, row, 1);
    data += data_view.offset + divide_index(row, extent.size[1] * extent.size[2]) * data_view.stride[3];

    long xs[TAPS], ys[TAPS];
    float x_weights[TAPS], y_weights[TAPS];
    const bool has_x = find_taps(LOAD(GRID_TYPE)(grid, 1, 1), width, padding, aligned, xs, x_weights);
    const bool has_y =
        find_taps(LOAD(GRID_TYPE)(grid + grid_view.stride[0], 1, 1), height, padding, aligned, ys, y_weights);

    for (long channel = first; channel < end; ++channel) {
        float sum = 0;
        UNROLL for (int y = 0; y < TAPS; ++y) {
            const long line = channel * data_view.stride[2] + ys[y] * data_view.stride[1];
            UNROLL for (int x = 0; x < TAPS; ++x) {
                if (ys[y] < 0 || xs[x] < 0) continue;
                sum += y_weights[y] * x_weights[x] * LOAD(INPUT_TYPE)(data + line + xs[x] * data_view.stride[0], 1, 1);
            }
        }
        WRITE_OUTPUT(has_x && has_y ? sum : NAN, 0, channel);
    }
}
