// The range of a tensor, with 0 in it. Each of several teams writes the two ends of its part. A lone team writes the
// scale and the zero point with which u8 codes span that range.
//
// INPUT_TYPE  the element type
#include "common/storage.cl"
#include "common/team.cl"

__kernel void code_range(__global const STORED(INPUT_TYPE) * input, View view, long length, long part_length, long rows,
                         long rows_per_team, __global float* output, View output_view) {
    TEAM_STORAGE(int);
    FOR_EACH_ROW(row) {
        const long end = SMALLER((row + 1) * part_length, length);
        // Floats of one sign are in the order of their bits, with NaN the largest, so no NaN is lost.
        vint above = 0;
        vint below = 0;
        long at = row * part_length + TEAM_MEMBER * VEC;
#define TAKE(stride, lanes)                                                                          \
    const vint bits = as_vint(LOAD(INPUT_TYPE)(input + view.offset + at * (stride), stride, lanes)); \
    above = LARGER(above, bits);                                                                     \
    below = LARGER(below, bits ^ INT_MIN);
        for (; VEC > 1 && view.stride[0] == 1 && at + VEC <= end; at += VEC) {
            TAKE(1, VEC)
        }
        for (; at < end; at += TEAM * VEC) {
            TAKE(view.stride[0], lanes_before(end, at))
        }
        int high_bits = FOLD_LANES(LARGER, above);
        int low_bits = FOLD_LANES(LARGER, below);
        TEAM_JOIN(LARGER, high_bits);
        TEAM_JOIN(LARGER, low_bits);

        const float high = as_float(high_bits);
        const float depth = as_float(low_bits);
        const bool is_finite = high + depth < INFINITY;
        const float step = (high + depth) / 255.0f;
        const float scale = step == 0.0f ? 1.0f : step;
        if (TEAM_MEMBER == 0) {
            __global float* pair = output + output_view.offset + 2 * row * output_view.stride[0];
            pair[0] = rows > 1 ? high : is_finite ? scale : NAN;
            pair[output_view.stride[0]] = rows > 1 ? -depth : is_finite ? rint(SMALLER(depth / scale, 255.0f)) : 0.0f;
        }
    }
}
