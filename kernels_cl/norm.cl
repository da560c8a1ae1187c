// Layer norm and RMS norm, with gain and bias in the fused expression. Sums are f32 whatever the contract, and the
// variance is taken about the mean, since the difference of two large sums would cancel.
//
// INPUT_TYPE           the element type of the input
// SUBTRACT_MEAN        false for an RMS norm
// EPSILON_INSIDE_ROOT  sqrt(variance + epsilon), not sqrt(variance) + epsilon
#include "include/output.cl"
#include "include/team.cl"

#define READ(at) LOAD(INPUT_TYPE)(x + (at) * stride, stride, lanes_before(length, at))

// `result` becomes the mean over the row of TERM, an expression of `centred`.
#define MEAN_OF(TERM, result)                                                                     \
    {                                                                                             \
        vfloat sums = 0;                                                                          \
        FOR_EACH_RUN(run, length) {                                                               \
            vfloat run_sums = 0;                                                                  \
            FOR_EACH_VECTOR(at, run, length) {                                                    \
                const vfloat centred = first_lanes(READ(at) - mean, lanes_before(length, at), 0); \
                run_sums += TERM;                                                                 \
            }                                                                                     \
            sums += run_sums;                                                                     \
        }                                                                                         \
        float sum = FOLD_LANES(PLUS, sums);                                                       \
        TEAM_JOIN(PLUS, sum);                                                                     \
        result = sum / length;                                                                    \
    }

__kernel void norm(__global const STORED(INPUT_TYPE) * input, View input_view, float epsilon, long rows,
                   long rows_per_team, OUTPUT_PARAMS) {
    TEAM_STORAGE(float);
    const long length = extent.size[0];
    const long stride = input_view.stride[0];

    FOR_EACH_ROW(row) {
        __global const STORED(INPUT_TYPE)* x = input + offset_of(&extent, &input_view, row, 1);
        float mean = 0;
        float variance;
#if SUBTRACT_MEAN
        // Taken about the first element, the mean of equal values is exact, and their norm is 0 under any epsilon.
        mean = FOLD_LANES(LARGER, LOAD(INPUT_TYPE)(x, 0, 1));
        float shift;
        MEAN_OF(centred, shift)
        mean += shift;
#endif
        MEAN_OF(centred * centred, variance)
        const float inverse = 1.0f / (EPSILON_INSIDE_ROOT ? sqrt(variance + epsilon) : sqrt(variance) + epsilon);

        SEEK_OUTPUT(row, 1)
        for (long at = TEAM_MEMBER * VEC; at < length; at += TEAM * VEC)
            WRITE_OUTPUT((READ(at) - mean) * inverse, 0, at);
    }
}
