// A reduction of floats whose innermost axis stays, as in a global pooling.
//
// The parameters are those of common/reductions.cl and cpu/columns.cl.
#include "common/reductions.cl"
#include "cpu/columns.cl"

__kernel void reduce_columns(__global const STORED(INPUT_TYPE) * input, View kept_view, View reduced_view,
                             Extent reduced, long lines, __global STORED(OUTPUT_TYPE) * output, View output_view,
                             Extent extent) {
    const long columns = extent.size[0];
    const long count = lines * reduced.size[0];
    OPEN_COLUMNS(columns);
    input += offset_of(&extent, &kept_view, block, 1);
    output += offset_of(&extent, &output_view, block, 1);

    DECLARE_STRIPS(totals, NEUTRAL);
    for (long line = 0; line < lines; ++line) {
        __global const STORED(INPUT_TYPE)* first = input + offset_of(&reduced, &reduced_view, line, 1);
        JOIN_ROWS(join_values, NEUTRAL, RULE(PICK_TERM), totals, first, reduced_view.stride[0], reduced.size[0],
                  columns)
    }
    FOR_EACH_STRIP(v) {
        const long column = first_column + v * VEC;
        if (column >= columns) continue;
        const vfloat total = totals[v];
        const int at_lanes = lanes_before(columns, column);
        STORE(OUTPUT_TYPE)(FINISH(RULE(PICK_RESULT)), output + column * output_view.stride[0], output_view.stride[0],
                           at_lanes);
    }
}
