// What the kernels of a recurrence share. kernel_selector/kinds/recurrence.hpp has the formulas and the shapes.
//
// FORM               one of the five below
// COLUMNS            N, the length of a row of the state
// DECAY_BY_COLUMN    whether the decay differs along a row
// TRANSPOSES_STATES  whether the output holds each state as [N, P]
// HAS_SLOTS          whether `slots` picks each sequence's state
//
// An input that the form lacks is passed as the queries.
#include "common/index.cl"
#include "common/math.cl"
#include "common/view.cl"

#define GATED 0
#define STATE_SPACE 1
#define DELTA 2
#define RWKV6 3
#define RWKV7 4

#define HAS_RATE (FORM == STATE_SPACE || FORM == DELTA)

// Whether a token needs a product with the state before it can change it: S k, or S a.
#define RECALLS (FORM == DELTA || FORM == RWKV7)

typedef struct {
    long sequences, tokens, groups, heads, rows, snapshots, slots;
    long output_offset, slots_offset, slots_stride;
} Sizes;

#define RECURRENCE_PARAMS                                                                                       \
    __global const float *queries, View queries_view, __global const float *keys, View keys_view,               \
        __global const float *values, View values_view, __global const float *decays, View decays_view,         \
        __global const float *states, View states_view, __global const float *rates, View rates_view,           \
        __global const float *bonuses, View bonuses_view, __global const float *as, View as_view,               \
        __global const float *bs, View bs_view, __global const int *slots, __global float *output, Sizes sizes, \
        float scale FAULT_PARAMS

#define RECURRENCE_ARGS                                                                                           \
    queries, queries_view, keys, keys_view, values, values_view, decays, decays_view, states, states_view, rates, \
        rates_view, bonuses, bonuses_view, as, as_view, bs, bs_view, slots, output, sizes, scale FAULT_ARGS

#if HAS_SLOTS
#define FAULT_ARGS , fault, step
#define FAULT_PARAMS , __global int *fault, int step
#define GIVEN_SLOT slots[sizes.slots_offset + sequence * sizes.slots_stride]
#define SLOT checked_index(GIVEN_SLOT < 0 ? sizes.slots : GIVEN_SLOT, sizes.slots, fault, step)
#else
#define FAULT_ARGS
#define FAULT_PARAMS
#define SLOT sequence
#endif

#define SEEK_TOKENS(name)                                                                           \
    name += name##_view.offset + sequence * name##_view.stride[4] + group * name##_view.stride[2] + \
            head * name##_view.stride[1]
#define SEEK_STATE(name, slot)                                                                    \
    name += name##_view.offset + (slot) * name##_view.stride[4] + group * name##_view.stride[3] + \
            head * name##_view.stride[2]

// Moves each pointer to the first token of one head, of all those of all sequences. A slot outside the states is
// noted as a fault, and the first is read in its place.
#define OPEN_HEAD(index)                                                                                \
    const long all_heads = sizes.groups * sizes.heads;                                                  \
    const long sequence = (uint)(index) / (uint)all_heads;                                              \
    const long own_head = (index) - sequence * all_heads;                                               \
    const long group = (uint)own_head / (uint)sizes.heads;                                              \
    const long head = own_head - group * sizes.heads;                                                   \
    const long slot = SLOT;                                                                             \
    SEEK_TOKENS(queries);                                                                               \
    SEEK_TOKENS(keys);                                                                                  \
    SEEK_TOKENS(values);                                                                                \
    SEEK_TOKENS(rates);                                                                                 \
    SEEK_TOKENS(bonuses);                                                                               \
    SEEK_TOKENS(as);                                                                                    \
    SEEK_TOKENS(bs);                                                                                    \
    SEEK_STATE(states, LARGER(slot, 0));                                                                \
    if (FORM == STATE_SPACE) {                                                                          \
        SEEK_STATE(decays, 0);                                                                          \
    } else {                                                                                            \
        SEEK_TOKENS(decays);                                                                            \
    }                                                                                                   \
    const long result_stride = all_heads * sizes.rows;                                                  \
    const long snapshot_stride = sizes.sequences * result_stride * COLUMNS;                             \
    __global float* const results =                                                                     \
        output + sizes.output_offset + sequence * sizes.tokens * result_stride + own_head * sizes.rows; \
    __global float* const snapshots =                                                                   \
        output + sizes.output_offset + sizes.sequences * sizes.tokens * result_stride + (index) * sizes.rows * COLUMNS

// The place of an element of a token's vector.
#define OF_TOKEN(name, token, i) (name + (token) * name##_view.stride[3] + (i) * name##_view.stride[0])

// The strides of a state in the output.
#define SNAPSHOT_ROW_STRIDE (TRANSPOSES_STATES ? 1 : COLUMNS)
#define SNAPSHOT_COLUMN_STRIDE (TRANSPOSES_STATES ? sizes.rows : 1)

// A model's exponents are negative, but the op allows any.
INLINE vfloat exponential(vfloat x) {
    const vfloat root = exp_of_negative(x > 88.0f ? SMALLER(0.5f * x, (vfloat)88) : x);
    return x > 88.0f ? root * root : root;
}
