// Resampling along one axis: each output is a weighted sum of `taps` elements. The host makes the tables, so no pixel
// depends on how a device rounds a division.
//
// INPUT_TYPE  the element type of the data. The other parameters are those of common/output.cl
#include "common/output.cl"
#include "common/spans.cl"

typedef struct {
    long size;
    long stride;
    long taps;
    long index_step;
    long weight_step;
} Axis;

INLINE vfloat weighted_sum(__global const STORED(INPUT_TYPE) * data, long stride, int lanes, Axis axis,
                           __global const int* indices, __global const float* weights) {
    vfloat sum = 0;
    NO_UNROLL for (long tap = 0; tap < axis.taps; ++tap) {
        const long index = indices[tap * axis.index_step];
        if ((ulong)index >= axis.size) continue;
        sum += weights[tap * axis.weight_step] * LOAD(INPUT_TYPE)(data + index * axis.stride, stride, lanes);
    }
    return sum;
}

// All lanes of a vector take the same taps, so the tables repeat along the innermost axis unless VEC is 1.
__kernel void resample(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                       __global const int* indices, View index_view, __global const float* weights, View weight_view,
                       Axis axis, OUTPUT_PARAMS) {
    FOR_EACH_SPAN(extent.size[0]) {
        SEEK_OUTPUT(row, 1)
        __global const STORED(INPUT_TYPE)* own_data = data + offset_of(&extent, &data_view, row, 1);
        __global const int* own_indices = indices + offset_of(&extent, &index_view, row, 1);
        __global const float* own_weights = weights + offset_of(&extent, &weight_view, row, 1);
        for (long at = first; at < end; at += VEC) {
            const vfloat sum =
                weighted_sum(own_data + at * data_view.stride[0], data_view.stride[0], lanes_before(extent.size[0], at),
                             axis, own_indices + at * index_view.stride[0], own_weights + at * weight_view.stride[0]);
            WRITE_OUTPUT(sum, 0, at);
        }
    }
}
