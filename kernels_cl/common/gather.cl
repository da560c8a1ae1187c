// Gathers along one axis. The data and the indices come as views with the output's shape. VEC is 1.
//
// INPUT_TYPE, INDEX_TYPE, OUTPUT_TYPE  element types
#include "common/index.cl"
#include "common/spans.cl"
#include "common/storage.cl"
#include "common/view.cl"

__kernel void gather(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                     __global const STORED(INDEX_TYPE) * indices, View index_view, long axis_size, long axis_stride,
                     __global int* fault, int step, __global STORED(OUTPUT_TYPE) * output, View output_view,
                     Extent extent) {
    OPEN_SPAN(extent.size[0]);
    data += offset_of(&extent, &data_view, row, 1);
    indices += offset_of(&extent, &index_view, row, 1);
    output += offset_of(&extent, &output_view, row, 1);
#ifndef FOR_GPU
    // A dense row that one index names is a plain copy, of which a CPU's compiler makes vectors.
    if (index_view.stride[0] == 0 && data_view.stride[0] == 1 && output_view.stride[0] == 1) {
        const long index = checked_index(indices[0], axis_size, fault, step);
        if (index >= 0) {
            data += index * axis_stride;
            for (long at = first; at < end; ++at)
                STORE(OUTPUT_TYPE)(LOAD(INPUT_TYPE)(data + at, 1, 1), output + at, 1, 1);
            return;
        }
    }
#endif
    for (long at = first; at < end; ++at) {
        const long index = checked_index(indices[at * index_view.stride[0]], axis_size, fault, step);
        STORE(OUTPUT_TYPE)
        (index < 0 ? 0 : LOAD(INPUT_TYPE)(data + index * axis_stride + at * data_view.stride[0], 1, 1),
         output + at * output_view.stride[0], 1, 1);
    }
}
