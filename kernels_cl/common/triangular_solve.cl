// Forward substitution. A work-item takes a run of the columns of one matrix. Columns do not depend on each other, so
// it reads back only what it wrote itself.
//
// MATRIX_TYPE, INPUT_TYPE  the element types of A and of B. The other parameters are those of common/output.cl
#include "common/output.cl"
#include "common/spans.cl"

__kernel void triangular_solve(SPAN_PARAMS, __global const STORED(MATRIX_TYPE) * matrix, View matrix_view,
                               __global const STORED(INPUT_TYPE) * input, View input_view, OUTPUT_PARAMS) {
    OPEN_SPAN(extent.size[0]);
    SEEK_OUTPUT(row, 2)
    matrix += offset_of(&extent, &matrix_view, row, 2);
    input += offset_of(&extent, &input_view, row, 2);
    for (long column = first; column < end; column += VEC) {
        const int lanes = lanes_before(extent.size[0], column);
        __global const STORED(OUTPUT_TYPE)* solved = output + output_start + column * output_view.stride[0];
        for (long i = 0; i < extent.size[1]; ++i) {
            __global const STORED(MATRIX_TYPE)* factors = matrix + i * matrix_view.stride[1];
            vfloat known = 0;
            for (long j = 0; j < i; ++j) {
                known += LOAD(MATRIX_TYPE)(factors + j * matrix_view.stride[0], 0, 1) *
                         LOAD(OUTPUT_TYPE)(solved + j * output_view.stride[1], output_view.stride[0], lanes);
            }
            const long place = i * input_view.stride[1] + column * input_view.stride[0];
            const vfloat rest = LOAD(INPUT_TYPE)(input + place, input_view.stride[0], lanes) - known;
            WRITE_OUTPUT(rest / LOAD(MATRIX_TYPE)(factors + i * matrix_view.stride[0], 0, 1), i, column);
        }
    }
}
