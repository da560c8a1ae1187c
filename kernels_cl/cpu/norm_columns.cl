// A norm whose rows are interleaved, as in an instance norm over an image with its channels last. Its views have their
// last two axes swapped, so each column is normed.
//
// The parameters are those of common/moments.cl, common/output.cl and cpu/columns.cl.
#include "common/output.cl"
#include "cpu/columns.cl"

__kernel void norm_columns(__global const STORED(INPUT_TYPE) * input, View input_view, float epsilon, OUTPUT_PARAMS) {
    const long columns = extent.size[0];
    const long rows = extent.size[1];
    const long stride = input_view.stride[1];
    OPEN_COLUMNS(get_global_id(0), columns);
    input += offset_of(&extent, &input_view, block, 2);

    // Taken about the first element, the mean of equal values is exact.
    DECLARE_STRIPS(means, SUBTRACT_MEAN ? LOAD_STRIP(input, v, columns) : (vfloat)0);
    if (SUBTRACT_MEAN) {
        DECLARE_STRIPS(shifts, 0);
        JOIN_ROWS(PLUS, 0, x - means[v], shifts, input, stride, rows, columns)
        FOR_EACH_STRIP(v) means[v] += shifts[v] / (float)rows;
    }
    DECLARE_STRIPS(squares, 0);
    JOIN_ROWS(PLUS, 0, (x - means[v]) * (x - means[v]), squares, input, stride, rows, columns)
    DECLARE_STRIPS(centres, means[v]);
    DECLARE_STRIPS(inverses, 1.0f / (EPSILON_INSIDE_ROOT ? sqrt(squares[v] / (float)rows + epsilon)
                                                         : sqrt(squares[v] / (float)rows) + epsilon));

    SEEK_OUTPUT(block, 2)
    for (long row = 0; row < rows; ++row) {
        NO_UNROLL for (int v = 0; v < ITEM_COLUMNS / VEC && first_column + v * VEC < columns; ++v) {
            const long column = first_column + v * VEC;
            const vfloat x = LOAD(INPUT_TYPE)(input + row * stride + column, 1, lanes_before(columns, column));
            WRITE_OUTPUT((x - centres[v]) * inverses[v], row, column);
        }
    }
}
