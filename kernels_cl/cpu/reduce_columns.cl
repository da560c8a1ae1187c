// A reduction of floats whose innermost axis stays, as in a global pooling.
//
// The parameters are those of common/reductions.cl and cpu/columns.cl.
//
// With several `shares`, there is one block, and each work-item takes a share of its rows for all the columns. A core
// then reads the pixels that it has just written. The last to finish joins the shares, in their order.
#include "common/reductions.cl"
#include "cpu/columns.cl"
#include "cpu/tickets.cl"

__kernel void reduce_columns(__global const STORED(INPUT_TYPE) * input, View kept_view, View reduced_view,
                             Extent reduced, long lines, int shares, __global float* share_totals,
                             volatile __global int* counter, __global STORED(OUTPUT_TYPE) * output, View output_view,
                             Extent extent) {
    const long columns = extent.size[0];
    const long count = lines * reduced.size[0];
    const bool is_shared = shares > 1;
    const long share = is_shared ? get_global_id(0) : 0;
    const long first_row = reduced.size[0] * share / shares;
    const long rows = reduced.size[0] * (share + 1) / shares - first_row;
    const long first_item = is_shared ? 0 : get_global_id(0);
    const long end_item = is_shared ? (columns + ITEM_COLUMNS - 1) / ITEM_COLUMNS : first_item + 1;
#define SHARE_TOTAL(share, v) (share_totals + ((share) * end_item + item) * ITEM_COLUMNS + (v) * VEC)

    NO_UNROLL for (bool joins = false;; joins = true) {
        for (long item = first_item; item < end_item; ++item) {
            OPEN_COLUMNS(item, columns);
            DECLARE_STRIPS(totals, NEUTRAL);
            if (joins) {
                NO_UNROLL for (int each = 0; each < shares; ++each) {
                    FOR_EACH_STRIP(v) totals[v] = join_values(totals[v], load_f32(SHARE_TOTAL(each, v), 1, VEC));
                }
            } else {
                const long start = offset_of(&extent, &kept_view, block, 1) + first_row * reduced_view.stride[0];
                for (long line = 0; line < lines; ++line) {
                    __global const STORED(INPUT_TYPE)* first =
                        input + start + offset_of(&reduced, &reduced_view, line, 1);
                    JOIN_ROWS(join_values, NEUTRAL, RULE(PICK_TERM), totals, first, reduced_view.stride[0], rows,
                              columns)
                }
            }
            if (is_shared && !joins) {
                FOR_EACH_STRIP(v) store_f32(totals[v], SHARE_TOTAL(share, v), 1, VEC);
                continue;
            }
            FOR_EACH_STRIP(v) {
                const long column = first_column + v * VEC;
                if (column >= columns) continue;
                const vfloat total = totals[v];
                const int at_lanes = lanes_before(columns, column);
                const long at = offset_of(&extent, &output_view, block, 1) + column * output_view.stride[0];
                STORE(OUTPUT_TYPE)(FINISH(RULE(PICK_RESULT)), output + at, output_view.stride[0], at_lanes);
            }
        }
        if (!is_shared || joins || !is_last_to_arrive(counter, shares)) return;
    }
}
