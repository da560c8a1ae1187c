// CTC's forward pass, in logarithms. A work-item takes one sequence through the frames of this launch. VEC is 1.
// The odd states are the labels, and the even ones the blanks around them. `paths` keeps them between launches.
//
// MERGES_REPEATS  whether a path may stay on a label
#include "common/view.cl"

typedef struct {
    long batch;
    long frames;
    long classes;
    long labels;
} Sizes;

INLINE float sum_of_logarithms(float a, float b, float c) {
    const float largest = fmax(a, fmax(b, c));
    if (largest == -INFINITY) return a + b + c;
    return largest + log(exp(a - largest) + exp(b - largest) + exp(c - largest));
}

#define LABEL(index) labels[(index) * label_view.stride[0]]

__kernel void ctc_loss(Sizes sizes, __global const float* logarithms, View view, __global const long* labels,
                       View label_view, __global const long* counts, View count_view, __global float* paths,
                       __global float* output, View output_view, __global int* fault, int step, long first_frame,
                       long end_frame) {
    const long row = get_global_id(0);
    if (row >= sizes.batch) return;
    logarithms += view.offset + row * view.stride[2];
    labels += label_view.offset + row * label_view.stride[1];
    counts += count_view.offset + row * count_view.stride[1];
    paths += row * (2 * sizes.labels + 1);
    output += output_view.offset + row * output_view.stride[0];

    const long frames = counts[0], count = counts[count_view.stride[0]], blank = counts[2 * count_view.stride[0]];
    bool fits = (ulong)frames <= sizes.frames && (ulong)count <= sizes.labels && (ulong)blank < sizes.classes;
    for (long i = 0; fits && i < count; ++i) fits = (ulong)LABEL(i) < sizes.classes;
    if (!fits) {
        atomic_min(fault, step);
        *output = 0;
        return;
    }

    for (long state = 0; first_frame == 0 && state <= 2 * count; ++state) paths[state] = state == 0 ? 0 : -INFINITY;
    for (long frame = first_frame; frame < SMALLER(end_frame, frames); ++frame) {
        // From the last state down, since each reads only itself and those below it.
        for (long state = 2 * count; state >= 0; --state) {
            const bool is_label = state & 1;
            const long symbol = is_label ? LABEL(state >> 1) : blank;
            const bool skips = is_label && state > 1 && !(MERGES_REPEATS && symbol == LABEL((state >> 1) - 1));
            paths[state] =
                logarithms[frame * view.stride[1] + symbol * view.stride[0]] +
                sum_of_logarithms(MERGES_REPEATS || !is_label ? paths[state] : -INFINITY,
                                  state > 0 ? paths[state - 1] : -INFINITY, skips ? paths[state - 2] : -INFINITY);
        }
    }
    *output = -sum_of_logarithms(paths[2 * count], count > 0 ? paths[2 * count - 1] : -INFINITY, -INFINITY);
}
