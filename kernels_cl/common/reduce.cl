// Reductions over any set of axes. One team makes each element of the output.
//
// The parameters are those of common/reductions.cl and common/team.cl.
//
// The reduced axes are `lines` lines of reduced.size[0] elements each.
#include "common/reductions.cl"
#include "common/team.cl"

__kernel void reduce(__global const STORED(INPUT_TYPE) * input, View kept_view, View reduced_view, Extent reduced,
                     long lines, long rows, long rows_per_team, __global STORED(OUTPUT_TYPE) * output, View output_view,
                     Extent extent) {
    TEAM_STORAGE(Scalar);
    const long length = reduced.size[0];
    const long stride = reduced_view.stride[0];
    const long count = lines * length;

    FOR_EACH_ROW(row) {
        const long start = offset_of(&extent, &kept_view, row, 0);
        Values totals = NEUTRAL;
        for (long line = 0; line < lines; ++line) {
            __global const STORED(INPUT_TYPE)* first = input + start + offset_of(&reduced, &reduced_view, line, 1);
            FOR_EACH_RUN(run, length) {
                Values run_totals = NEUTRAL;
                FOR_EACH_VECTOR(at, run, length) {
                    const int lanes = lanes_before(length, at);
                    const Values x = ONLY_FIRST(LOAD(INPUT_TYPE)(first + at * stride, stride, lanes), lanes);
                    run_totals = join_values(run_totals, RULE(PICK_TERM));
                }
                totals = join_values(totals, run_totals);
            }
        }

        Scalar lanes[VEC];
        VSTORE(totals, lanes);
        Scalar total = lanes[0];
        for (int lane = 1; lane < VEC; ++lane) total = join_scalars(total, lanes[lane]);
        TEAM_JOIN(join_scalars, total);
        if (TEAM_MEMBER == 0) {
            STORE(OUTPUT_TYPE)(FINISH(RULE(PICK_RESULT)), output + offset_of(&extent, &output_view, row, 0), 1, 1);
        }
    }
}
