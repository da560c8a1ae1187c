// Layer norm and RMS norm, with gain and bias in the fused expression.
//
// The parameters are those of common/moments.cl and common/output.cl.
#include "common/moments.cl"
#include "common/output.cl"

__kernel void norm(__global const STORED(INPUT_TYPE) * input, View input_view, float epsilon, long rows,
                   long rows_per_team, OUTPUT_PARAMS) {
    TEAM_STORAGE(float);
    const long length = extent.size[0];
    const long stride = input_view.stride[0];

    FOR_EACH_ROW(row) {
        __global const STORED(INPUT_TYPE)* x = input + offset_of(&extent, &input_view, row, 1);
        float mean;
        float inverse;
        FIND_MOMENTS(x, stride, length, mean, inverse)

        SEEK_OUTPUT(row, 1)
        long at = TEAM_MEMBER * VEC;
#if VEC > 1
        for (; stride == 1 && OUTPUT_IS_DENSE && at + VEC <= length; at += VEC)
            WRITE_DENSE((LOAD(INPUT_TYPE)(x + at, 1, VEC) - mean) * inverse, 0, at);
#endif
        for (; at < length; at += TEAM * VEC)
            WRITE_OUTPUT((LOAD(INPUT_TYPE)(x + at * stride, stride, lanes_before(length, at)) - mean) * inverse, 0, at);
    }
}
