// Sinkhorn's iteration. A work-item takes one small matrix, and keeps it in registers. VEC is 1.
//
// INPUT_TYPE  the element type of the logits. The output's parameters are those of common/output.cl
// SIDE        the rows of a matrix, and its columns
#include "common/output.cl"

#define FOR_SIDE(index) UNROLL for (int index = 0; index < SIDE; ++index)

// Element i of line `line` is at line * across + i * along.
INLINE void divide_lines(float* shares, int across, int along, float epsilon) {
    FOR_SIDE(line) {
        float sum = epsilon;
        FOR_SIDE(i) sum += shares[line * across + i * along];
        FOR_SIDE(i) shares[line * across + i * along] /= sum;
    }
}

__kernel void sinkhorn(long matrices, __global const STORED(INPUT_TYPE) * input, View view, float epsilon,
                       int iterations, OUTPUT_PARAMS) {
    const long matrix = get_global_id(0);
    if (matrix >= matrices) return;
    input += offset_of(&extent, &view, matrix, 2);

    float shares[SIDE * SIDE];
    FOR_SIDE(row) {
        float* line = shares + row * SIDE;
        float largest = -FLT_MAX;
        FOR_SIDE(i) {
            line[i] = LOAD(INPUT_TYPE)(input + row * view.stride[1] + i * view.stride[0], 1, 1);
            largest = LARGER(line[i], largest);
        }
        float sum = 0;
        FOR_SIDE(i) sum += line[i] = exp(line[i] - largest);
        // The largest logit alone gives 1, so only a row that is all minus infinity has a smaller sum.
        FOR_SIDE(i) line[i] = line[i] / (sum < 1 ? 1 : sum) + epsilon;
    }
    NO_UNROLL for (int iteration = 0; iteration < iterations; ++iteration) {
        if (iteration > 0) divide_lines(shares, SIDE, 1, epsilon);
        divide_lines(shares, 1, SIDE, epsilon);
    }

    SEEK_OUTPUT(matrix, 2)
    FOR_SIDE(row) FOR_SIDE(column) WRITE_OUTPUT(shares[row * SIDE + column], row, column);
}
