// Pools the bilinear values of an image over lattices of points. A work-item takes a span of one lattice's channels.
//
// INPUT_TYPE  the element type of the data. The output's parameters are those of common/output.cl
#include "common/output.cl"
#include "common/spans.cl"

// As in kernel_selector/kinds/region_sampling.hpp.
enum { X, Y, X_STEP, Y_STEP, COLUMNS, ROWS, IMAGE, ANGLE, FIELDS };
enum { MEAN, MEAN_OF_INSIDE, MAXIMUM, MAXIMUM_OF_TAPS };
#define DENSEST 64

// So many vectors of channels share the work of finding each point.
#define VECTORS (VEC > 1 ? 16 : 1)
#define FOR_EACH_CHANNEL(k, channel) \
    for (long k = 0, channel = block; k < VECTORS && channel < end; ++k, channel += VEC)

typedef struct {
    long count, stride, rows, row_stride, columns, column_stride;
} Images;

// The first point and the end of those that can lie within `reach` of `centre`, along one axis of a lattice.
INLINE int2 points_in_reach(float count, float step, float centre, float reach) {
    if (count <= DENSEST) return (int2)(0, (int)count);
    const float first = fmin(fmax(floor((centre - reach) / step), 0.0f), 0x1p24f);
    const float end = fmin(fmin(ceil((centre + reach) / step) + 1, first + 4 * reach + 2), fmin(count, 0x1p24f));
    return (int2)((int)first, (int)fmax(end, 0.0f));
}

__kernel void region_sampling(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                              __global const float* lattices, View lattice_view, Images images, int pooling,
                              float least, float most_x, float most_y, int pads_with_zeros, __global int* fault,
                              int step, OUTPUT_PARAMS) {
#pragma OPENCL FP_CONTRACT OFF
    OPEN_SPAN(extent.size[0]);
    SEEK_OUTPUT(row, 1)
    lattices += offset_of(&extent, &lattice_view, row, 1);
    float lattice[FIELDS];
    UNROLL for (int i = 0; i < FIELDS; ++i) lattice[i] = lattices[i * lattice_view.stride[0]];
    const bool has_image = lattice[IMAGE] > -1 && lattice[IMAGE] < 0x1p31f && (int)lattice[IMAGE] < images.count;
    if (!has_image && lattice[IMAGE] == lattice[IMAGE]) atomic_min(fault, step);
    if (!(has_image && lattice[COLUMNS] >= 1 && lattice[ROWS] >= 1)) lattice[COLUMNS] = lattice[ROWS] = 0;
    data += offset_of(&extent, &data_view, row, 1) + (has_image ? (int)lattice[IMAGE] * images.stride : 0);

    float cosine = 1, sine = 0;
    if (lattice[ANGLE] != 0) {
        // Mesa cannot link sin and cos for a Mali, and NVIDIA's take scratch memory.
        cosine = cospi(lattice[ANGLE] * M_1_PI_F);
        sine = sinpi(lattice[ANGLE] * M_1_PI_F);
    }
    const float width = images.columns, height = images.rows;
    const float to_x = 0.5f * width - lattice[X], to_y = 0.5f * height - lattice[Y];
    const float x_reach = 0.5f * (width * fabs(cosine) + height * fabs(sine)) + 2;
    const float y_reach = 0.5f * (width * fabs(sine) + height * fabs(cosine)) + 2;
    const int2 across = points_in_reach(lattice[COLUMNS], lattice[X_STEP], to_x * cosine + to_y * sine, x_reach);
    const int2 down = points_in_reach(lattice[ROWS], lattice[Y_STEP], to_y * cosine - to_x * sine, y_reach);
    const float points = lattice[COLUMNS] * lattice[ROWS];

    for (long block = first; block < end; block += VECTORS * VEC) {
        vfloat pooled[VECTORS];
        UNROLL for (int k = 0; k < VECTORS; ++k) pooled[k] = pooling >= MAXIMUM ? -INFINITY : 0;
        int inside = 0;
        for (int j = down.x; j < down.y; ++j) {
            for (int i = across.x; i < across.y; ++i) {
                const float u = i * lattice[X_STEP], v = j * lattice[Y_STEP];
                float x = lattice[X] + (u * cosine - v * sine);
                float y = lattice[Y] + (u * sine + v * cosine);
                if (!(x >= least && x <= most_x && y >= least && y <= most_y)) continue;
                ++inside;
                if (!pads_with_zeros) {
                    x = LARGER(SMALLER(x, width - 1), 0);
                    y = LARGER(SMALLER(y, height - 1), 0);
                }
                // A tap of weight 0 is not read: it may lie outside, or hold an infinity.
                const long left = (long)x - (x < 0), top = (long)y - (y < 0);
                const float right_share = x - left, low_share = y - top;
                float weights[4];
                long places[4];
                UNROLL for (int tap = 0; tap < 4; ++tap) {
                    const long column = left + tap % 2, line = top + tap / 2;
                    const float weight =
                        (tap / 2 ? low_share : 1 - low_share) * (tap % 2 ? right_share : 1 - right_share);
                    weights[tap] = (ulong)column < images.columns && (ulong)line < images.rows ? weight : 0;
                    places[tap] = line * images.row_stride + column * images.column_stride;
                }
                FOR_EACH_CHANNEL(k, channel) {
                    vfloat value = pooling == MAXIMUM_OF_TAPS ? -INFINITY : 0;
                    UNROLL for (int tap = 0; tap < 4; ++tap) {
                        vfloat part = 0;
                        if (weights[tap] != 0) {
                            part = weights[tap] * LOAD(INPUT_TYPE)(data + places[tap] + channel * data_view.stride[0],
                                                                   data_view.stride[0], lanes_before(end, channel));
                        }
                        value = pooling == MAXIMUM_OF_TAPS ? LARGER(part, value) : value + part;
                    }
                    pooled[k] = pooling >= MAXIMUM ? LARGER(value, pooled[k]) : pooled[k] + value;
                }
            }
        }
        FOR_EACH_CHANNEL(k, channel) {
            vfloat own = pooled[k];
            if (inside == 0) {
                own = 0;
            } else if (pooling < MAXIMUM) {
                own /= pooling == MEAN ? points : inside;
            } else if (inside < points) {
                own = LARGER(own, (vfloat)0);
            }
            WRITE_OUTPUT(own, 0, channel);
        }
    }
}
