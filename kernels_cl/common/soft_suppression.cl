// Soft non-maximum suppression. In each turn a team finds the best box that is left, keeps it, and lowers the scores of
// the others. Those lie in scratch, where each member reads and writes only its own. VEC is 1.
//
// The parameters are those of common/overlap.cl and common/team.cl.
#include "common/overlap.cl"
#include "common/team.cl"

// Larger for a higher score and then for a lower index. NaN gives 0.
INLINE ulong rank_of(float score, int index) {
    const uint size = as_uint(score) & ~SIGN_BIT;
    const uint key = as_int(score) < 0 ? SIGN_BIT - size : SIGN_BIT + size;
    return score == score ? (ulong)key << 32 | ~(uint)index : 0;
}

__kernel void soft_suppression(BOX_PARAMS, float least_score, long rows, long rows_per_team, int begin, int end) {
    TEAM_STORAGE(ulong);
    const int length = (int)extent.size[0];
    FOR_EACH_ROW(row) {
        __global const float* row_boxes = boxes + offset_of(&extent, &box_view, row, 1);
        __global const float* row_scores = scores + offset_of(&extent, &score_view, row, 1);
        __global float* results = output + offset_of(&extent, &output_view, row, 1);
        __global float* left = scratch + row * length;
        for (int at = TEAM_MEMBER; begin == 0 && at < length; at += TEAM) {
            left[at] = row_scores[at * score_view.stride[0]];
            results[at * output_view.stride[0]] = NAN;
        }

        int turn = begin;
        ulong best;
        do {
            best = 0;
            for (int at = TEAM_MEMBER; turn < end && at < length; at += TEAM) {
                best = max(best, rank_of(left[at], at));
            }
            TEAM_JOIN(LARGER, best);
            const int chosen = best == 0 ? 0 : ~(uint)best;
            const Box kept = load_box(row_boxes + chosen * box_stride, box_view.stride[0]);
            for (int at = TEAM_MEMBER; best != 0 && at < length; at += TEAM) {
                const float score = left[at];
                if (score != score) continue;
                const Box own = load_box(row_boxes + at * box_stride, box_view.stride[0]);
                const float overlap = overlap_of(own, kept, margin, needs_contact);
                const float lowered = overlap > 0 ? score * exp(-spread * overlap * overlap) : score;
                if (at == chosen) results[at * output_view.stride[0]] = score;
                left[at] = at != chosen && lowered > least_score ? lowered : NAN;
            }
        } while (best != 0 && ++turn < end);
    }
}
