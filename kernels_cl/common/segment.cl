// Reduces one segment of an axis for each output. All inputs come as views with the output's shape. VEC is 1.
//
// INPUT_TYPE, OUTPUT_TYPE  element types
// FINDS_MAXIMUM            whether the result is the index of the maximum, and not the sum
// The other parameter is that of common/order.cl.
#include "common/order.cl"
#include "common/scalar_ops.cl"
#include "common/spans.cl"
#include "common/storage.cl"

#if INTEGERS
#define ADD(a, b) integer_add(a, b)
#define FINISH(x) x
#else
#define ADD(a, b) PLUS(a, b)
#define FINISH(x) KEEL_STORE(0, x)
#endif

// A long sum is made of runs of this many elements, which bounds its rounding error.
#define RUN_LENGTH 256

#define ELEMENT(index) LOAD(INPUT_TYPE)(data + at * data_view.stride[0] + (index) * axis_stride, 1, 1)

__kernel void segment(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                      __global const long* starts, View start_view, __global const long* ends, View end_view,
                      long axis_size, long axis_stride, __global STORED(OUTPUT_TYPE) * output, View output_view,
                      Extent extent) {
    OPEN_SPAN(extent.size[0]);
    data += offset_of(&extent, &data_view, row, 1);
    starts += offset_of(&extent, &start_view, row, 1);
    ends += offset_of(&extent, &end_view, row, 1);
    output += offset_of(&extent, &output_view, row, 1);
    for (long at = first; at < end; ++at) {
        const long start = LARGER(starts[at * start_view.stride[0]], 0L);
        const long stop = SMALLER(ends[at * end_view.stride[0]], axis_size);
#if FINDS_MAXIMUM
        long best = 0;
        Element largest = 0;
        for (long index = start; index < stop; ++index) {
            const Element element = ELEMENT(index);
            const bool wins = index == start || COMES_BEFORE(largest, element);
            best = wins ? index : best;
            largest = wins ? element : largest;
        }
        STORE(OUTPUT_TYPE)(best, output + at * output_view.stride[0], 1, 1);
#else
        Element total = 0;
        for (long run = start; run < stop; run += RUN_LENGTH) {
            Element sum = 0;
            for (long index = run; index < SMALLER(run + RUN_LENGTH, stop); ++index) sum = ADD(sum, ELEMENT(index));
            total = ADD(total, sum);
        }
        STORE(OUTPUT_TYPE)(FINISH(total), output + at * output_view.stride[0], 1, 1);
#endif
    }
}
