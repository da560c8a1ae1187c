// Walks the steps of a recurrent layer. A team takes ROWS sequences in one direction, and a slice of their units.
// The states lie in the output, so the next launch can go on where this one stops.
//
// A step is one phase, in which each unit reads the whole of the last hidden state. A GRU that resets the state before
// its product has a second phase, and passes its gates to that through `gate_values`.
//
// CELL, GATES                as RnnCell counts them, and the gates of one
// TILE                       the units whose weights lie together
// ROWS                       the sequences that share each load of weights
// PRODUCT_TYPE, LENGTH_TYPE  element types
// ACTIVATION_0(x) to _2(x)   calls of `activate`, which may depend on `direction`
// CLIP, HAS_PEEPHOLES, COUPLES_GATES, and INPUT_GATE to OUTPUT_GATE  as in RnnParams
#include "common/math.cl"
#include "common/storage.cl"
#include "common/team.cl"

#define PLAIN 0
#define GRU 1
#define LINEAR_GRU 2
#define LSTM 3
#define PHASES (CELL == GRU ? 2 : 1)

typedef struct {
    long steps;
    long directions;
    long batch;
    long units;
    long slice;
    long slices;
    long first_reversed;  // the directions from this one on run backward
} Sizes;

// In the order of RnnActivation::Kind.
INLINE vfloat activate(vfloat x, int kind, float alpha, float beta) {
    const vfloat line = alpha * x + beta;
    switch (kind) {
        case 0: return sigmoid(x);
        case 1: return safe_tanh(x);
        case 2: return x < 0.0f ? (vfloat)0 : x;
        case 3: return line;
        case 4: return x < 0.0f ? alpha * x : x;
        case 5: return x < alpha ? (vfloat)0 : x;
        case 6: return alpha * safe_tanh(beta * x);
        case 7: return line < 0.0f ? (vfloat)0 : line > 1.0f ? (vfloat)1 : line;
        case 8: return x < 0.0f ? alpha * expm1(x) : x;
        case 9: return x / (1.0f + magnitude(x));
        default: return softplus(x);
    }
}

// A NaN stays.
INLINE vfloat clipped(vfloat x) {
    if (CLIP == 0) return x;
    return x < -CLIP ? (vfloat)(-CLIP) : x > CLIP ? (vfloat)CLIP : x;
}

#define FOR_EACH_SEQUENCE(i) UNROLL for (int i = 0; i < ROWS; ++i)

// Adds each sequence's state times the weights of the gates from `first` up to `end`.
#define MULTIPLY(states, first, end)                                               \
    _Pragma("unroll 4") for (int k = 0; k < depth; ++k) {                          \
        UNROLL for (int gate = first; gate < end; ++gate) {                        \
            const vfloat weight = VLOAD(tile + (k * GATES + gate) * TILE);         \
            FOR_EACH_SEQUENCE(i) sums[i][gate] += (vfloat)(states[i][k]) * weight; \
        }                                                                          \
    }

// These read the vector at `unit`, for the sequence in `row` and its step `time`.
#define UNITS_AT(pointer, view) load_f32(pointer + unit * view.stride[0], view.stride[0], lanes)
#define BIAS(gate) UNITS_AT(biases + (gate) * bias_view.stride[1], bias_view)
#define PEEPHOLE(gate) UNITS_AT(peepholes + (gate) * peephole_view.stride[1], peephole_view)
#define INPUT_PART(gate)                                                                                       \
    (BIAS(gate) + LOAD(PRODUCT_TYPE)(products + time * product_view.stride[4] + row * product_view.stride[2] + \
                                         (gate) * product_view.stride[1] + unit * product_view.stride[0],      \
                                     product_view.stride[0], lanes))
#define GATE_INPUT(gate) (sums[i][gate] + INPUT_PART(gate))
#define STATE_AT(time, row) (output + (time) * output_view.stride[3] + (row) * output_view.stride[1])
#define GATE_VALUES(row) (gate_values + (direction * sizes.batch + (row)) * 2 * sizes.units)

__kernel void rnn(Sizes sizes, __global const STORED(PRODUCT_TYPE) * products, View product_view,
                  __global const float* weights, View weight_view, __global const float* biases, View bias_view,
                  __global const STORED(LENGTH_TYPE) * lengths, View length_view, __global const float* hidden,
                  View hidden_view, __global const float* cells, View cell_view, __global const float* peepholes,
                  View peephole_view, __global float* gate_values, __global float* output, View output_view,
                  __global int* fault, int step_number, long first_phase, long end_phase) {
    const long walk = divide_index(TEAM_INDEX, sizes.slices);
    const long first_unit = (TEAM_INDEX - walk * sizes.slices) * sizes.slice;
    const long end_unit = SMALLER(first_unit + sizes.slice, sizes.units);
    const long direction = walk & (sizes.directions - 1);
    const long first_row = (walk >> (sizes.directions - 1)) * ROWS;
    const bool is_reversed = direction >= sizes.first_reversed;
    products += product_view.offset + direction * product_view.stride[3];
    weights += weight_view.offset + direction * weight_view.stride[4];
    biases += bias_view.offset + direction * bias_view.stride[2];
    hidden += hidden_view.offset + direction * hidden_view.stride[2];
    cells += cell_view.offset + direction * cell_view.stride[2];
    peepholes += peephole_view.offset + direction * peephole_view.stride[2];
    output += output_view.offset + direction * output_view.stride[2];

    long length[ROWS];
    long longest = 0;
    FOR_EACH_SEQUENCE(i) {
        length[i] =
            first_row + i < sizes.batch ? lengths[length_view.offset + (first_row + i) * length_view.stride[0]] : 0;
        if ((ulong)length[i] > sizes.steps) {
            atomic_min(fault, step_number);
            length[i] = 0;
        }
        longest = LARGER(longest, length[i]);
    }

    NO_UNROLL for (long phase = first_phase; phase < end_phase; ++phase) {
        const long step = phase / PHASES;
        const bool ends_step = phase % PHASES == PHASES - 1;
        const int depth = step < longest ? sizes.units : 0;
        __global const float* last[ROWS];
        __global const float* reset[ROWS];
        FOR_EACH_SEQUENCE(i) {
            const long row = SMALLER(first_row + i, sizes.batch - 1);
            last[i] = hidden + row * hidden_view.stride[1];
            if (step > 0 && step < length[i]) last[i] = STATE_AT(is_reversed ? length[i] - step : step - 1, row);
            reset[i] = CELL == GRU && step < length[i] ? GATE_VALUES(row) : last[i];
        }

        NO_UNROLL for (long turn = first_unit + TEAM_MEMBER * VEC; turn < end_unit; turn += TEAM * VEC) {
            // A core goes back and forth, so that it starts with the weights that its cache still holds.
            const long unit = VEC > 1 && step % 2 == 1 ? first_unit + (end_unit - 1 - turn) / VEC * VEC : turn;
            const int lanes = lanes_before(end_unit, unit);
            __global const float* tile = weights + unit / TILE * weight_view.stride[3] + unit % TILE;
            vfloat sums[ROWS][GATES];
            FOR_EACH_SEQUENCE(i) UNROLL for (int gate = 0; gate < GATES; ++gate) sums[i][gate] = 0;
#if CELL == GRU
            if (ends_step) {
                MULTIPLY(reset, 2, 3)
            } else {
                MULTIPLY(last, 0, 2)
            }
#else
            MULTIPLY(last, 0, GATES)
#endif

            FOR_EACH_SEQUENCE(i) {
                const long row = first_row + i;
                if (row >= sizes.batch) continue;
                if (step >= length[i]) {
                    store_f32(0, STATE_AT(step, row) + unit, 1, lanes);
                    if (step == 0) store_f32(0, STATE_AT(sizes.steps, row) + unit, 1, lanes);
                    if (step == 0 && CELL == LSTM) store_f32(0, STATE_AT(sizes.steps + 1, row) + unit, 1, lanes);
                    continue;
                }
                const long time = is_reversed ? length[i] - 1 - step : step;
#if CELL == PLAIN
                const vfloat state = ACTIVATION_0(clipped(GATE_INPUT(0)));
#elif CELL == LSTM
                __global float* kept_cell = STATE_AT(sizes.steps + 1, row) + unit;
                vfloat cell =
                    step == 0 ? UNITS_AT(cells + row * cell_view.stride[1], cell_view) : load_f32(kept_cell, 1, lanes);
                vfloat admitted = GATE_INPUT(INPUT_GATE), retained = GATE_INPUT(FORGET_GATE),
                       shown = GATE_INPUT(OUTPUT_GATE);
                if (HAS_PEEPHOLES) admitted += PEEPHOLE(0) * cell;
                if (HAS_PEEPHOLES) retained += PEEPHOLE(2) * cell;
                admitted = ACTIVATION_0(clipped(admitted));
                retained = COUPLES_GATES ? 1.0f - admitted : ACTIVATION_0(clipped(retained));
                cell = retained * cell + admitted * ACTIVATION_1(clipped(GATE_INPUT(CANDIDATE_GATE)));
                store_f32(cell, kept_cell, 1, lanes);
                if (HAS_PEEPHOLES) shown += PEEPHOLE(1) * cell;
                const vfloat state = ACTIVATION_0(clipped(shown)) * ACTIVATION_2(cell);
#else
                const vfloat before = load_f32(last[i] + unit, 1, lanes);
#if CELL == GRU
                __global float* passed = GATE_VALUES(row) + unit;
                if (!ends_step) {
                    store_f32(ACTIVATION_0(clipped(GATE_INPUT(1))) * before, passed, 1, lanes);
                    store_f32(ACTIVATION_0(clipped(GATE_INPUT(0))), passed + sizes.units, 1, lanes);
                    continue;
                }
                const vfloat update = load_f32(passed + sizes.units, 1, lanes);
                const vfloat recalled = sums[i][2];
#else
                const vfloat update = ACTIVATION_0(clipped(GATE_INPUT(0)));
                const vfloat recalled = ACTIVATION_0(clipped(GATE_INPUT(1))) * (sums[i][2] + BIAS(3));
#endif
                const vfloat state =
                    (1.0f - update) * ACTIVATION_1(clipped(recalled + INPUT_PART(2))) + update * before;
#endif
                store_f32(state, STATE_AT(time, row) + unit, 1, lanes);
                if (step == length[i] - 1) store_f32(state, STATE_AT(sizes.steps, row) + unit, 1, lanes);
            }
        }
#if TEAM > 1
        barrier(CLK_GLOBAL_MEM_FENCE);
#endif
    }
}
