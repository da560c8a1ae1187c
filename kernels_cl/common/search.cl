// A binary search for each value. The data and the values come as views with the output's shape. VEC is 1.
//
// INPUT_TYPE, VALUE_TYPE, OUTPUT_TYPE  element types. The other parameter is that of common/order.cl
#include "common/order.cl"
#include "common/spans.cl"
#include "common/storage.cl"

__kernel void search(SPAN_PARAMS, __global const STORED(INPUT_TYPE) * data, View data_view,
                     __global const STORED(VALUE_TYPE) * values, View value_view, long axis_size, long axis_stride,
                     int after_equals, __global STORED(OUTPUT_TYPE) * output, View output_view, Extent extent) {
    OPEN_SPAN(extent.size[0]);
    data += offset_of(&extent, &data_view, row, 1);
    values += offset_of(&extent, &value_view, row, 1);
    output += offset_of(&extent, &output_view, row, 1);
    for (long at = first; at < end; ++at) {
        const Element value = LOAD(VALUE_TYPE)(values + at * value_view.stride[0], 1, 1);
        long low = 0;
        long high = axis_size;
        while (low < high) {
            const long middle = (low + high) >> 1;
            const Element element = LOAD(INPUT_TYPE)(data + at * data_view.stride[0] + middle * axis_stride, 1, 1);
            const bool counts = after_equals ? !COMES_BEFORE(value, element) : COMES_BEFORE(element, value);
            low = counts ? middle + 1 : low;
            high = counts ? high : middle;
        }
        STORE(OUTPUT_TYPE)(low, output + at * output_view.stride[0], 1, 1);
    }
}
