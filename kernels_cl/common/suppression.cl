// Non-maximum suppression of boxes in their order. Each member of a team takes one candidate, and compares it with the
// boxes that are kept so far, a vector at a time. The first member that is left keeps its box, and the rest compare
// theirs with that one too. So a team waits once for each box that is kept, and not for each candidate.
//
// The parameters are those of common/overlap.cl and common/team.cl.
#include "common/overlap.cl"
#include "common/team.cl"

// As in kernel_selector/kinds/suppression.hpp.
#define GREEDY 0
#define LINEAR_MATRIX 2

// A row's scratch has the count and the threshold that the last launch left, and then the kept boxes in planes of
// `capacity` floats. The last plane has each box's largest overlap with an earlier one.
#define STATE_FLOATS 2
#define KEPT_PLANES 7

#define PASSES(overlap) (is_inclusive ? (overlap) >= threshold : (overlap) > threshold)
#if VEC == 1
#define ANY_LANE(condition) (condition)
#else
#define ANY_LANE(condition) any(condition)
#endif

__kernel void suppression(BOX_PARAMS, int method, float first_threshold, int is_inclusive, float eta, int most,
                          long capacity, long rows, long rows_per_team, int begin, int end) {
    TEAM_STORAGE(int);
    FOR_EACH_ROW(row) {
        __global const float* row_boxes = boxes + offset_of(&extent, &box_view, row, 1);
        __global const float* row_scores = scores + offset_of(&extent, &score_view, row, 1);
        __global float* results = output + offset_of(&extent, &output_view, row, 1);
        __global float* state = scratch + row * (STATE_FLOATS + KEPT_PLANES * capacity);
        __global float* kept = state + STATE_FLOATS;
        int count = begin == 0 ? 0 : ((__global int*)state)[0];
        float threshold = begin == 0 ? first_threshold : state[1];

        for (int first = begin; first < end; first += TEAM) {
            const int at = SMALLER(first + TEAM_MEMBER, end - 1);
            const float score = first + TEAM_MEMBER < end ? row_scores[at * score_view.stride[0]] : NAN;
            const Box own = load_box(row_boxes + at * box_stride, box_view.stride[0]);
            float result = NAN;
            bool waits = score == score;
            vfloat largest = 0;
            vfloat decay = 1;
            int seen = 0;
            int next;
            do {
                waits = waits && count < most && !(method == GREEDY && seen > 0 && ANY_LANE(PASSES(largest)));
                for (; waits && seen < count; seen = SMALLER(seen + VEC, count)) {
                    Box other;
                    UNROLL for (int i = 0; i < BOX_FLOATS; ++i) other.at[i] = VLOAD(kept + i * capacity + seen);
                    const vfloat overlap = first_lanes(overlap_of(own, other, margin, needs_contact), count - seen, 0);
                    largest = LARGER(overlap, largest);
                    if (method == GREEDY) {
                        waits = !ANY_LANE(PASSES(overlap));
                    } else {
                        const vfloat earlier = VLOAD(kept + (KEPT_PLANES - 1) * capacity + seen);
                        const vfloat factor = method == LINEAR_MATRIX
                                                  ? (1 - overlap) / (1 - earlier + 1e-10f)
                                                  : exp(spread * (earlier * earlier - overlap * overlap));
                        decay = SMALLER(first_lanes(factor, count - seen, 1), decay);
                    }
                }
                next = waits ? TEAM_MEMBER : TEAM;
                TEAM_JOIN(SMALLER, next);
                if (next == TEAM_MEMBER) {
                    UNROLL for (int i = 0; i < BOX_FLOATS; ++i) kept[i * capacity + count] = FIRST_LANE(own.at[i]);
                    kept[(KEPT_PLANES - 1) * capacity + count] = FOLD_LANES(LARGER, largest);
                    result = score * FOLD_LANES(SMALLER, decay);
                    waits = false;
                }
                if (next < TEAM) {
                    ++count;
                    if (threshold > 0.5f) threshold *= eta;
                }
#if TEAM > 1
                barrier(CLK_GLOBAL_MEM_FENCE);
#endif
            } while (next < TEAM - 1);
            if (first + TEAM_MEMBER < end) results[at * output_view.stride[0]] = result;
        }
        if (TEAM_MEMBER == 0) {
            ((__global int*)state)[0] = count;
            state[1] = threshold;
        }
    }
}
